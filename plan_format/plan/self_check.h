#pragma once

#include <cstdint>
#include <map>
#include <optional>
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

// A check for a plan with bounded axes records the shapes of its inputs.
enum class InputShapes : uint8_t { kOfThePlan, kRecorded };

// A publisher's check, which has every value of the outputs. `tolerance` is the largest ErrorOf of
// each; 0 leaves it to the plan's precision.
absl::StatusOr<std::string> EncodeSelfCheck(std::span<const Tensor> inputs,
                                            std::span<const Tensor> outputs, double tolerance,
                                            InputShapes shapes = InputShapes::kOfThePlan);

// The check of a plan's first entry point, with those of others added under their names.
absl::StatusOr<std::string> JoinSelfChecks(std::string_view first,
                                           const std::map<std::string, std::string>& others);

// The check of an entry point other than the first, if `check` has one.
std::optional<std::string> SelfCheckOf(std::string_view check, const std::string& entry_point);

// Refuses the entry points after the first that `check`, which may be empty or of kernels, does not
// prove. Returns whether there were any.
bool RefuseUncheckedEntryPoints(std::string_view check, Plan& plan);

// These two are for the first entry point of each. For them, InvalidArgument means that the check
// is damaged or does not belong to the plan.
absl::StatusOr<std::vector<Tensor>> SelfCheckInputs(std::string_view check, const Plan& plan);
// DataLoss names the first output that is wrong.
absl::Status JudgeSelfCheck(std::string_view check, const Plan& plan,
                            std::span<const Tensor> outputs);

}  // namespace kiln
