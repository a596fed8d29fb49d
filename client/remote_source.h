#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "client/plan_source.h"
#include "client/server_options.h"

namespace kiln {

// Plans from a server, kept in a folder that threads and processes may share. A model file is
// uploaded only if the server lacks it, and only the segments that no kept plan has are downloaded.
// While the server is down or too slow, GetPlan and DescribeInputs answer from the cache, or fail,
// naming the address.
class RemoteSource : public PlanSource {
 public:
  // What the cache has, if it is intact, without asking the server.
  virtual std::optional<FetchedPlan> GetKeptPlan(const PlanRequest& request) = 0;
};

// Nothing connects until the first call. Past `cache_bytes` the least recently used plans go, but
// never the one just fetched.
absl::StatusOr<std::unique_ptr<RemoteSource>> OpenRemoteSource(
    const ServerOptions& server, const std::filesystem::path& cache_dir,
    uint64_t cache_bytes = kDefaultCacheBytes);

}  // namespace kiln
