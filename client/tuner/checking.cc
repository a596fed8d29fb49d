#include "client/tuner/checking.h"

#include "plan_format/plan/self_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr double kSmallestHalf = 0x1p-24;

}  // namespace

absl::StatusOr<std::vector<Tensor>> MakeRandomInputs(std::span<const IoDefinition> inputs) {
  return SeededInputs(inputs, /*least_float=*/-1);
}

absl::Status PrepareRun(Model& model, std::span<const Tensor> inputs) {
  KILN_RETURN_IF_ERROR(model.Poison());
  for (int i = 0; i < std::ssize(inputs); ++i) KILN_RETURN_IF_ERROR(model.SetInput(i, inputs[i]));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> ReadOutputs(Model& model) {
  std::vector<Tensor> outputs;
  for (int i = 0; i < std::ssize(model.outputs()); ++i) {
    KILN_ASSIGN_OR_RETURN(outputs.emplace_back(), model.GetOutput(i));
  }
  return outputs;
}

Tolerance KernelTolerance(Precision precision) {
  if (precision == Precision::kF32) return {.relative = 5e-4, .relative_to_mean = 5e-4};
  // In f16-fast, configs differ in which products they add in halves.
  const double share = precision == Precision::kF16Fast ? 1e-2 : 4e-3;
  return {.absolute = kSmallestHalf, .relative = share, .relative_to_mean = share};
}

Tolerance PlanTolerance(Precision precision) {
  const bool has_halves = precision != Precision::kF32;
  const double share = has_halves ? 3e-2 : 2e-3;
  return {.absolute = has_halves ? 1e-2 : 1e-5,
          .relative = share,
          .relative_to_mean = share,
          .steps = 2};
}

}  // namespace kiln
