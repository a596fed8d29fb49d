#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/model.h"

// Whether two ways of computing something agree.
namespace kiln {

// SeededInputs with floats of both signs.
absl::StatusOr<std::vector<Tensor>> MakeRandomInputs(std::span<const IoDefinition> inputs);

// Poisons the model's memory and sets its inputs.
absl::Status PrepareRun(Model& model, std::span<const Tensor> inputs);

absl::StatusOr<std::vector<Tensor>> ReadOutputs(Model& model);

// An element may be off by `absolute`, plus `relative` times the sum of its own magnitude and its
// tensor's mean magnitude. Integers must be equal, but for `steps` in those of 8 bits.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  double steps = 0;
};

// Sums taken in another order round differently, and over a whole plan such errors grow.
Tolerance KernelTolerance(Precision precision);
Tolerance PlanTolerance(Precision precision);

// Names the first element that differs. A NaN agrees with a NaN, and an infinity with itself.
absl::Status CheckAgreement(std::span<const Tensor> expected, std::span<const Tensor> actual,
                            const Tolerance& tolerance);

}  // namespace kiln
