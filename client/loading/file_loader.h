#pragma once

#include "absl/functional/function_ref.h"
#include "client/loading/fallback_chain.h"

namespace kiln {

// Gets a request's plan with its digest and its check.
using FetchFunction = absl::FunctionRef<absl::StatusOr<FetchedPlan>(const PlanRequest&)>;

// Loads a proven plan of a model that is not a name. One that fails its check gives way to the
// conservative plan; any other error is for the model's author to see. `cache` notes the proofs.
absl::StatusOr<LoadedPlan> LoadFile(PlanRequest request, FetchFunction fetch, DeviceCache& cache,
                                    LoadFunction load);

}  // namespace kiln
