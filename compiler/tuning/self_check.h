#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "plan_format/protocol/messages.h"

// The checks with which a device proves a plan. The CPU computes all that they expect.
namespace kiln {

// Of all that a self-check depends on: the model, its shapes, its outputs and their formats.
Digest SelfCheckKey(const Digest& model, const PlanOptions& options);

// Whether the model gets a self-check, with a part for each entry point. If not, each of its plans
// gets a check of its kernels.
absl::StatusOr<bool> CanInterpretWhole(std::string_view model, const PlanOptions& options);

// Runs the model as it was imported, before any simplification. Unless CanInterpretWhole,
// that may take very long.
absl::StatusOr<std::string> ComputeSelfCheck(std::string_view model, const PlanOptions& options);

// Runs the model's first entry point on the inputs of a publisher's check. DataLoss if that expects
// other outputs. A model that is too dear to interpret passes, and is left to the devices.
absl::Status JudgeGivenCheck(std::string_view model, const PlanOptions& options,
                             std::string_view check);

}  // namespace kiln
