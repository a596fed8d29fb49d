#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/assemble/plan_assembler.h"

namespace kiln {

// The check of plan_format/plan/kernel_check.h, for the first operation of each kernel. Only a
// sample of what each writes is computed, so the work grows with the kernels and not with their
// tensors. `contents` has one for each of the plan's operations.
absl::StatusOr<std::string> BuildKernelCheck(const Partition& partition, const Plan& plan,
                                             std::span<const OperationContents> contents);

}  // namespace kiln
