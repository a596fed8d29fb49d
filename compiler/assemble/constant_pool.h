#pragma once

#include <map>
#include <span>
#include <vector>

#include "compiler/assemble/packed_constants.h"

namespace kiln {

// Lays a plan's constants out in as many buffers as the device's limit calls for, and in images.
class ConstantPool {
 public:
  ConstantPool(const Partition& partition, const PackedConstants& packed, Plan& plan)
      : partition_(partition), packed_(packed), plan_(plan) {}

  // Makes sure that the constants among `slots`, images apart, lie in one buffer, so that a kernel
  // needs one binding for them all.
  void Gather(std::span<const SlotId> slots);
  // For a slot of the last Gather.
  const Region& RegionOf(SlotId slot) const {
    return (partition_[slot].has_own_object() ? images_ : regions_).at(slot);
  }
  // One for each of the plan's constants.
  const std::vector<const PackedConstant*>& contents() const { return contents_; }

 private:
  Region Add(SlotId slot, uint32_t buffer, uint64_t offset);

  const Partition& partition_;
  const PackedConstants& packed_;
  Plan& plan_;
  // The buffer that is being filled, and what it holds.
  uint32_t buffer_ = 0;
  std::map<SlotId, Region> regions_;
  std::map<SlotId, Region> images_;
  std::vector<const PackedConstant*> contents_;
};

}  // namespace kiln
