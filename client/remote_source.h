#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "client/plan_source.h"
#include "client/server_options.h"

namespace kiln {

// Plans from a server, kept under `cache_dir`. A model file is uploaded only if the server lacks
// it, and only the segments that the kept plan lacks are downloaded. While the server is down,
// GetPlan and DescribeInputs answer from the cache, or fail as Unavailable, naming the address.
// Nothing connects until the first call.
absl::StatusOr<std::unique_ptr<PlanSource>> OpenRemoteSource(
    const ServerOptions& server, const std::filesystem::path& cache_dir);

}  // namespace kiln
