#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>

#include "compiler/partition/partition.h"

namespace kiln {

// Lays a plan's constants out in as many buffers as the device's limit calls for. It owns the bytes
// of those that had to be padded or narrowed, so it must outlive the plan's use.
class ConstantPool {
 public:
  ConstantPool(const Partition& partition, Plan& plan) : partition_(partition), plan_(plan) {}

  // Makes sure that the constants among `slots` lie in one buffer, so that a kernel needs one
  // binding for them all.
  void Gather(std::span<const SlotId> slots);
  // For a slot of the last Gather.
  const Region& RegionOf(SlotId slot) const { return regions_.at(slot); }

 private:
  std::string_view Bytes(const Slot& slot);

  const Partition& partition_;
  Plan& plan_;
  // The buffer that is being filled, and what it holds.
  uint32_t buffer_ = 0;
  std::map<SlotId, Region> regions_;
  std::deque<std::string> packed_;
};

}  // namespace kiln
