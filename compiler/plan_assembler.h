#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/kernels/launch.h"
#include "compiler/memory/packed_constants.h"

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
  Shape shape;
  PortForm form;
};

struct PlanOutline {
  // With the fields that do not depend on memory filled in.
  Plan plan;
  std::vector<Step> steps;
  std::vector<ExposedSlot> inputs, outputs;
};

// What EncodePlan takes.
struct AssembledPlan {
  Plan plan;
  std::vector<Digest> constant_digests;
};

// Gives every slot its memory. ResourceExhausted if the plan does not fit the target. Its constants
// point into `constants`.
absl::StatusOr<AssembledPlan> AssemblePlan(const Partition& partition,
                                           const PackedConstants& constants, PlanOutline outline);

}  // namespace kiln
