#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/assemble/plan_assembler.h"

namespace kiln {

// What one entry point was made from. `contents` has one for each of its operations.
struct CheckedEntryPoint {
  const Partition* partition = nullptr;
  std::span<const OperationContents> contents;
};

// The check of plan_format/plan/kernel_check.h, for the first operation of each kernel. Only a
// sample of what each writes is computed, so the work grows with the kernels and not with their
// tensors. `plan` is joined, and `entries` are those of its entry points that can run.
absl::StatusOr<std::string> BuildKernelCheck(const Plan& plan,
                                             std::span<const CheckedEntryPoint> entries);

}  // namespace kiln
