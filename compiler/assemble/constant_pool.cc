#include "compiler/assemble/constant_pool.h"

#include "compiler/graph/index.h"

namespace kiln {

void ConstantPool::Gather(std::span<const SlotId> slots) {
  std::vector<SlotId> pooled;
  uint64_t needed = 0;
  for (const SlotId id : slots) {
    const Slot& slot = partition_[id];
    if (slot.buffer != BufferRole::kConstants || images_.contains(id)) continue;
    if (slot.has_own_object()) {
      images_[id] = Add(id, plan_.buffers.size(), 0);
      plan_.buffers.push_back(slot.OwnObject());
      continue;
    }
    pooled.push_back(id);
    if (!regions_.contains(id)) needed += RoundUp(slot.bytes(), kSlotAlignment);
  }
  if (needed == 0) return;
  if (regions_.empty() || plan_.buffers[buffer_].size + needed > plan_.target.limits.buffer_bytes) {
    regions_.clear();
    buffer_ = plan_.buffers.size();
    plan_.buffers.push_back({BufferRole::kConstants});
  }
  for (const SlotId id : pooled) {
    if (regions_.contains(id)) continue;
    uint64_t& used = plan_.buffers[buffer_].size;
    regions_[id] = Add(id, buffer_, used);
    used += RoundUp(partition_[id].bytes(), kSlotAlignment);
  }
}

Region ConstantPool::Add(SlotId slot, uint32_t buffer, uint64_t offset) {
  plan_.constants.push_back({{buffer, offset, static_cast<uint64_t>(partition_[slot].bytes())}});
  contents_.push_back(&packed_[slot]);
  return plan_.constants.back().region;
}

}  // namespace kiln
