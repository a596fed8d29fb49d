#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "executor/runtime/backend.h"
#include "executor/runtime/model.h"

namespace kiln {

// The Model of every back end, for a plan that is verified and fits the context's device.
absl::StatusOr<std::unique_ptr<Model>> LoadModel(const Plan& plan, std::shared_ptr<Context> context,
                                                 ProgramCache& cache,
                                                 const BinaryExchange& binaries = {});

}  // namespace kiln
