#pragma once

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "executor/device.h"

namespace kiln {

// `plan` is joined: see JoinEntryPoints. Loads it with these binaries, and runs each operation that
// the check names alone, on its seeded operands. DataLoss names the first that computes something
// else.
absl::Status RunKernelCheck(Device& device, const Plan& plan,
                            std::span<const ProgramBinary> binaries, std::string_view check);

}  // namespace kiln
