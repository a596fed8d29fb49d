#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/kernels/launch.h"

namespace kiln {

// A launch, and its operation with only the descriptive fields filled in.
struct Step {
  Launch launch;
  GPUOperation operation;
};

// A slot that the caller of a plan writes or reads.
struct ExposedSlot {
  SlotId slot;
  std::string name;
  DataType type = DataType::kFloat32;
  Shape shape;
};

struct PlanOutline {
  // With the fields that do not depend on memory filled in.
  Plan plan;
  std::vector<Step> steps;
  std::vector<ExposedSlot> inputs, outputs;
};

// Gives every slot its memory and encodes the plan. ResourceExhausted if it does not fit the
// target.
absl::StatusOr<std::string> AssemblePlan(const Partition& partition, PlanOutline outline);

}  // namespace kiln
