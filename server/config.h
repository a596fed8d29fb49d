#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/time/time.h"
#include "server/rpc/rpc_options.h"
#include "server/storage/blob_store.h"
#include "server/workers/worker_limits.h"

namespace kiln {

// What kiln-server's flags say. docs/service.md explains each.
struct ServerConfig {
  // HOST:PORT. Port 0 takes any free one.
  std::string listen;
  // For the catalog and the blobs, unless both are elsewhere.
  std::filesystem::path data;
  // postgres://… in place of SQLite.
  std::string catalog;
  // With a URL, in place of a folder.
  S3Options s3;
  // Each is HOST:PORT, or empty for none.
  std::string metrics;
  std::string http;
  std::string dashboard;
  // Where rollouts' decisions are posted, or empty.
  std::string webhook;

  // For all that may be evicted.
  uint64_t cache_limit_bytes = uint64_t{10} << 30;
  uint64_t hot_bytes = uint64_t{128} << 20;
  // How long a tuner that has fallen silent keeps its work.
  absl::Duration tuning_lease = absl::Seconds(30);
  // The pause between looks at the automatic rollouts.
  absl::Duration watch_interval = absl::Seconds(10);
  RpcOptions rpc;
  WorkerLimits workers;
};

}  // namespace kiln
