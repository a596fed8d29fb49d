#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/assemble/packed_constants.h"
#include "compiler/kernels/launch.h"

namespace kiln {

// A launch, and its operation with only the descriptive fields filled in.
struct Step {
  Launch launch;
  GPUOperation operation;
  std::vector<const Body*> bodies;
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
  // Not so for a trial, which exposes the slots of one kernel as they are.
  bool is_whole_model = false;
};

// What one operation of a plan computes.
struct OperationContents {
  std::vector<const Body*> bodies;
  // One for each of the operation's regions.
  std::vector<SlotId> reads, writes;
  // One for each of its scalars: whether that points at the next write, or else at the next read.
  std::vector<bool> is_written;
};

struct AssembledPlan {
  Plan plan;
  // One for each of the plan's constants, which have no data.
  std::vector<const PackedConstant*> constants;
  // One for each operation.
  std::vector<OperationContents> contents;
  // One for each of the plan's states.
  std::vector<const Node*> state_nodes;
  // Where each op::State lies that is a cache.
  std::vector<std::pair<const Node*, Region>> caches;
};

// Gives every slot its memory. ResourceExhausted if the plan does not fit the target. Its constants
// point into `constants`.
absl::StatusOr<AssembledPlan> AssemblePlan(const Partition& partition,
                                           const PackedConstants& constants, PlanOutline outline);

}  // namespace kiln
