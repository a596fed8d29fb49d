#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/assemble/plan_assembler.h"

// Makes one plan out of the plans of a model's entry points.
namespace kiln {

struct UnlinkedEntryPoint {
  std::string name;
  // Whether the whole plan fails with it. Any other is only refused.
  bool is_required = false;
  absl::StatusOr<AssembledPlan> assembled;
  // See EntryPoint.
  std::optional<uint32_t> bucket_of;
};

struct LinkedPlan {
  Plan plan;
  std::vector<const PackedConstant*> constants;
};

// The entry points share one arena, the states that have one name, and the constants and kernels
// that are equal. Each keeps its operations, in order, and its own inputs and outputs. At least one
// is required. The result's constants point where theirs do.
absl::StatusOr<LinkedPlan> LinkPlans(std::span<const UnlinkedEntryPoint> entries);

}  // namespace kiln
