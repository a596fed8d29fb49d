#pragma once

#include <cstdint>

#include "client/cache/file_cache.h"
#include "client/net/connection.h"
#include "plan_format/protocol/messages.h"

namespace kiln {

struct DownloadedPlan {
  PlanFile file;
  // Why the cache does not have it now.
  absl::Status keeping;
};

// The whole, checked plan. Only the segments that nothing in the cache has are downloaded, from
// where an earlier attempt stopped; their bytes are added to `downloaded`. NotFound means that the
// server no longer has the plan.
absl::StatusOr<DownloadedPlan> DownloadPlan(const Connection& connection, FileCache& cache,
                                            const PlanManifest& manifest, const CallOptions& call,
                                            uint64_t& downloaded);

// Asks for a pack of the plan, without its first `skip` bytes.
v1::ReadFileRequest RequestForPack(const Digest& plan, const Pack& pack, uint64_t skip = 0);

}  // namespace kiln
