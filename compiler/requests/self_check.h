#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/service/messages.h"

namespace kiln {

// Of all that a self-check depends on: the model, its shapes, its outputs and their formats.
Digest SelfCheckKey(const Digest& model, const PlanOptions& options);

// Runs the model as it was imported, before any simplification, on the CPU.
absl::StatusOr<std::string> ComputeSelfCheck(std::string_view model, const PlanOptions& options);

}  // namespace kiln
