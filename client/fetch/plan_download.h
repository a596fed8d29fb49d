#pragma once

#include <cstdint>
#include <string>

#include "client/cache/device_cache.h"
#include "client/net/connection.h"
#include "plan_format/protocol/messages.h"

namespace kiln {

// The whole, checked file. Only the segments that nothing on the cache has are downloaded, from
// where an earlier attempt stopped; their bytes are added to `downloaded`. NotFound means that the
// server no longer has the plan.
absl::StatusOr<std::string> DownloadPlan(const Connection& connection, const DeviceCache& cache,
                                         const PlanManifest& manifest, const CallOptions& call,
                                         uint64_t& downloaded);

}  // namespace kiln
