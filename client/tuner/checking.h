#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/model.h"
#include "plan_format/plan/agreement.h"

// Runs the plans that a tuner compares, and says how far their outputs may differ.
namespace kiln {

// SeededInputs with floats of both signs.
absl::StatusOr<std::vector<Tensor>> MakeRandomInputs(std::span<const IoDefinition> inputs);

// Poisons the model's memory and sets its inputs.
absl::Status PrepareRun(Model& model, std::span<const Tensor> inputs);

absl::StatusOr<std::vector<Tensor>> ReadOutputs(Model& model);

// Sums taken in another order round differently, and over a whole plan such errors grow.
Tolerance KernelTolerance(Precision precision);
Tolerance PlanTolerance(Precision precision);

}  // namespace kiln
