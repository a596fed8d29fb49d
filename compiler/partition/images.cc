#include "compiler/partition/images.h"

#include <algorithm>

#include "compiler/codegen/dialect.h"
#include "compiler/graph/index.h"

namespace kiln {
namespace {

// Of each kind. More would crowd the scalars out of OpenCL's 1,024 bytes of arguments.
constexpr uint32_t kMostObjects = 24;

// The width of the squarest texture whose rows are whole trailing axes, so that finding a texel
// needs no division. Failing that, the widest. 0 if none holds the slot.
int64_t TextureWidthFor(const Slot& slot, int64_t side) {
  const int64_t texels = ElementCount(slot.extents) / kLanes;
  const auto longer_side = [&](int64_t width) { return std::max(width, DivideUp(texels, width)); };
  int64_t best = slot.extents.back() / kLanes;
  int64_t width = best;
  for (auto extent = slot.extents.rbegin() + 1; extent != slot.extents.rend(); ++extent) {
    width *= *extent;
    if (longer_side(width) < longer_side(best)) best = width;
  }
  if (longer_side(best) <= side) return best;
  return texels <= side * side ? side : 0;
}

void MakeImage(Slot& slot, StorageType type, const GpuLimits& limits) {
  const int64_t texels = ElementCount(slot.extents) / kLanes;
  int64_t width = texels <= limits.image_buffer_texels ? texels : 0;
  if (type == StorageType::kTexture) width = TextureWidthFor(slot, limits.texture_side);
  if (width == 0 || RoundUp(texels, width) * kLanes * SizeOf(slot.storage) > limits.buffer_bytes) {
    return;
  }
  slot.type = type;
  slot.width = width;
}

// Calls visit(slot, is_written) for a fusion's ports and caches, or else for its other slots.
template <typename Visit>
void ForEachSlot(const Partition& partition, const Fusion& fusion, bool ports, Visit visit) {
  const auto is_wanted = [&](SlotId id) {
    const BufferRole role = partition[id].buffer;
    return ports == (role != BufferRole::kArena && role != BufferRole::kConstants);
  };
  for (const Store& store : fusion.stores) {
    if (is_wanted(store.slot)) visit(store.slot, true);
  }
  for (const auto& [node, slot] : fusion.reads) {
    if (is_wanted(slot)) visit(slot, false);
  }
}

}  // namespace

bool BindingTally::TryToAdd(SlotId id, bool is_written) {
  const Slot& slot = partition_[id];
  if (slot.has_own_object() ? own_.contains(id) : shared_.contains({slot.buffer, slot.bank}))
    return true;
  BindingCounts counts = counts_;
  const bool is_modest = counts.Add(slot.type, is_written) < kMostObjects;
  if (!is_modest || !counts.Fit(partition_.options.limits)) return false;
  counts_ = counts;
  return slot.has_own_object() ? own_.insert(id).second
                               : shared_.insert({slot.buffer, slot.bank}).second;
}

bool CanBindPorts(const Partition& partition) {
  bool fit = true;
  for (const Fusion& fusion : partition.fusions) {
    BindingTally tally(partition);
    ForEachSlot(partition, fusion, /*ports=*/true,
                [&](SlotId id, bool is_written) { fit = fit && tally.TryToAdd(id, is_written); });
  }
  return fit;
}

void ChooseImages(Partition& partition, const std::vector<bool>& is_candidate) {
  const PartitionOptions& options = partition.options;
  if (options.storage == StorageType::kBuffer) return;
  for (size_t i = 0; i < partition.slots.size(); ++i) {
    if (is_candidate[i]) MakeImage(partition.slots[i], options.storage, options.limits);
  }
  // A slot that goes back to the arena or the constants costs no fusion another binding.
  for (const Fusion& fusion : partition.fusions) {
    BindingTally tally(partition);
    ForEachSlot(partition, fusion, /*ports=*/true,
                [&](SlotId id, bool is_written) { tally.TryToAdd(id, is_written); });
    ForEachSlot(partition, fusion, /*ports=*/false, [&](SlotId id, bool is_written) {
      if (!tally.TryToAdd(id, is_written)) partition.slots[id.index].type = StorageType::kBuffer;
    });
  }
}

}  // namespace kiln
