#pragma once

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "executor/device.h"

namespace kiln {

// Loads the plan with these binaries, and runs each operation that the check names alone, on its
// seeded operands. DataLoss names the first that computes something else.
absl::Status RunKernelCheck(Device& device, const Plan& plan,
                            std::span<const ProgramBinary> binaries, std::string_view check);

}  // namespace kiln
