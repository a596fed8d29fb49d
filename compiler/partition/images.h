#pragma once

#include <set>

#include "compiler/partition/partition.h"

// Which slots are images, and the bindings that slots with objects of their own cost a kernel.
namespace kiln {

// Counts the objects that a kernel binds. The arena and the constants always count.
class BindingTally {
 public:
  explicit BindingTally(const Partition& partition) : partition_(partition) {}

  // Adds the slot and returns true, unless it is the one too many for the device.
  bool TryToAdd(SlotId id, bool is_written);

 private:
  const Partition& partition_;
  BindingCounts counts_ = {.buffers = 2};
  std::set<std::pair<BufferRole, int>> shared_ = {{BufferRole::kArena, 0},
                                                  {BufferRole::kConstants, 0}};
  std::set<SlotId> own_;
};

// Whether every fusion can bind the inputs and outputs that it touches.
bool CanBindPorts(const Partition& partition);

// Moves the candidates into images of the options' type, as far as the device's limits allow.
// `is_candidate` is by slot: floats that are read or written in whole vectors.
void ChooseImages(Partition& partition, const std::vector<bool>& is_candidate);

}  // namespace kiln
