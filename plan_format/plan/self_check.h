#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/expected_output.h"
#include "plan_format/plan/plan.h"

// What a model gives for one input, so that a device can prove a plan before it trusts it.
namespace kiln {

// The same values on every call and in every release. Floats lie in [`least_float`, 1); 8-bit
// integers use their whole range, and others are small enough to be indices.
absl::StatusOr<std::vector<Tensor>> SeededInputs(std::span<const IoDefinition> inputs,
                                                 double least_float);

// A check whose outputs each have their tolerance. `inputs` are empty for SeededInputs(..., 0).
std::string EncodeMeasuredCheck(std::span<const Tensor> inputs,
                                std::span<const ExpectedOutput> outputs);

// A publisher's check, which has every value of the outputs. `tolerance` is the largest ErrorOf of
// each; 0 leaves it to the plan's precision.
absl::StatusOr<std::string> EncodeSelfCheck(std::span<const Tensor> inputs,
                                            std::span<const Tensor> outputs, double tolerance);

// For these two, InvalidArgument means that the check is damaged or does not belong to the plan.
absl::StatusOr<std::vector<Tensor>> SelfCheckInputs(std::string_view check, const Plan& plan);
// DataLoss names the first output that is wrong.
absl::Status JudgeSelfCheck(std::string_view check, const Plan& plan,
                            std::span<const Tensor> outputs);

}  // namespace kiln
