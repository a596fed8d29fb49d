#include "client/tuner/checking.h"

#include <cmath>

#include "plan_format/self_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr double kSmallestHalf = 0x1p-24;

double MeanMagnitude(std::span<const double> values) {
  double sum = 0;
  double count = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    sum += std::fabs(value);
    ++count;
  }
  return count == 0 ? 0 : sum / count;
}

absl::Status CheckTensor(const Tensor& expected, const Tensor& actual, Tolerance tolerance) {
  if (expected == actual) return absl::OkStatus();
  if (expected.type != actual.type || expected.shape != actual.shape) {
    return absl::DataLossError("it has another type or shape");
  }
  if (!IsFloat(expected.type)) {
    const bool quantised = expected.type == DataType::kInt8 || expected.type == DataType::kUint8;
    tolerance = {.absolute = quantised ? tolerance.steps : 0};
  }
  KILN_ASSIGN_OR_RETURN(const Tensor wide_expected, Convert(expected, DataType::kFloat64));
  KILN_ASSIGN_OR_RETURN(const Tensor wide_actual, Convert(actual, DataType::kFloat64));
  const std::span<const double> wanted = wide_expected.As<double>();
  const std::span<const double> found = wide_actual.As<double>();
  const double mean = MeanMagnitude(wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == found[i] || (std::isnan(wanted[i]) && std::isnan(found[i]))) continue;
    const double allowed = tolerance.absolute + tolerance.relative * (std::fabs(wanted[i]) + mean);
    if (std::isfinite(wanted[i]) && std::fabs(found[i] - wanted[i]) <= allowed) continue;
    return absl::DataLossError(absl::StrCat("element ", i, " is ", found[i], ", not ", wanted[i]));
  }
  return absl::OkStatus();
}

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
  // Configs differ in which products they add in halves.
  if (precision == Precision::kF16Fast) return {.relative = 1e-2, .absolute = kSmallestHalf};
  if (precision == Precision::kF16) return {.relative = 4e-3, .absolute = kSmallestHalf};
  return {.relative = 5e-4};
}

Tolerance PlanTolerance(Precision precision) {
  if (precision != Precision::kF32) return {.relative = 3e-2, .absolute = 1e-2, .steps = 2};
  return {.relative = 2e-3, .absolute = 1e-5, .steps = 2};
}

absl::Status CheckAgreement(std::span<const Tensor> expected, std::span<const Tensor> actual,
                            const Tolerance& tolerance) {
  if (expected.size() != actual.size()) return absl::DataLossError("wrong number of outputs");
  for (size_t i = 0; i < expected.size(); ++i) {
    KILN_RETURN_IF_ERROR(
        Annotate(CheckTensor(expected[i], actual[i], tolerance), absl::StrCat("wrong output ", i)));
  }
  return absl::OkStatus();
}

}  // namespace kiln
