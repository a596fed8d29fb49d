#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/kernels/body.h"

namespace kiln {

// What one operation of a plan computes.
struct OperationContents {
  std::vector<const Body*> bodies;
  // One for each of the operation's regions.
  std::vector<SlotId> reads, writes;
};

// The check of plan_format/kernel_check.h, for the first operation of each kernel. Only a sample of
// what each writes is computed, so the work grows with the kernels and not with their tensors.
// `contents` has one for each of the plan's operations.
absl::StatusOr<std::string> BuildKernelCheck(const Partition& partition, const Plan& plan,
                                             std::span<const OperationContents> contents);

}  // namespace kiln
