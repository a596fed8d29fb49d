#pragma once

#include <filesystem>
#include <memory>

#include "client/fetch/plan_source.h"

namespace kiln {

// Does a server's work in this process, for model files only, with plans and tuning records kept
// under `cache_dir`. Several processes may share the folder. GetPlan needs no GPU.
std::unique_ptr<PlanSource> OpenLocalSource(const std::filesystem::path& cache_dir);

// Gives a plan of that source its digest and its check. Kernels can be checked only with the
// records that they were built from, so a plan whose records have changed may be replaced.
absl::Status AddLocalCheck(const std::filesystem::path& cache_dir, const PlanRequest& request,
                           FetchedPlan& plan);

}  // namespace kiln
