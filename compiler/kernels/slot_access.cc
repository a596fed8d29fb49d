#include "compiler/kernels/slot_access.h"

#include <algorithm>

#include "compiler/partition/node_traits.h"

namespace kiln {

// A cell of the box that lies outside the tensor holds some value, and whoever reaches it either
// masks it or is such a cell too. So a cut axis needs none of the clamps that keep a place inside
// the tensor, and without them the group's origin cancels out.
Index SlotAccess::SharedCopy::PositionOf(const Place& place) const {
  if (place.at.empty()) return 0;
  Coordinates local = place.at;
  Shape extents = box.extents;
  for (size_t axis = 0; axis + 1 < local.size(); ++axis) {
    if (box.origin[axis].terms().empty()) continue;
    local[axis] = Clamp((local[axis] - box.origin[axis]).Unclamped(), 0, extents[axis] - 1);
  }
  local.back() = local.back() / kLanes;
  extents.back() = DivideUp(extents.back(), kLanes);
  return Flatten(local, extents);
}

void SlotAccess::Share(SlotId slot, const Box& box, const SharedArray& array) {
  shared_.insert_or_assign(slot, SharedCopy{box, array});
}

int SlotAccess::ArgumentFor(SlotId slot) {
  const auto known = std::ranges::find(arguments_, slot);
  if (known != arguments_.end()) return static_cast<int>(known - arguments_.begin());
  arguments_.push_back(slot);
  return builder_.AddTensor(partition_[slot].buffer, partition_[slot].storage);
}

Expr SlotAccess::LoadShared(const SharedCopy& copy, const Place& place) {
  const Index position = copy.PositionOf(place);
  if (place.is_vector || !HasVectors(copy.box.extents)) {
    return builder_.Load(copy.array, position, place.lanes());
  }
  const Expr vector = builder_.Load(copy.array, position, kLanes);
  Expr value = KernelBuilder::Lane(vector, kLanes - 1);
  for (int lane = kLanes - 2; lane >= 0; --lane) {
    value = builder_.Select(Condition::Less(place.at.back() % kLanes, lane + 1),
                            KernelBuilder::Lane(vector, lane), value);
  }
  return value;
}

Expr SlotAccess::Load(SlotId id, const Place& place) {
  if (const auto copy = shared_.find(id); copy != shared_.end()) {
    return LoadShared(copy->second, place);
  }
  const Slot& slot = partition_[id];
  if (place.is_vector && slot.extents.back() % kLanes != 0) {
    std::array<Expr, kLanes> lanes;
    for (int lane = 0; lane < kLanes; ++lane) {
      const bool is_past_end = lane >= slot.extents.back();
      lanes[lane] = is_past_end ? lanes[0] : Load(id, place.Lane(lane, slot.extents));
    }
    return builder_.Pack(lanes);
  }
  Expr value = builder_.Load(ArgumentFor(id), Flatten(place.at, slot.extents),
                             partition_.graph[slot.node].type, place.lanes());
  if (slot.byte_offset == 0) return value;
  return builder_.Apply(ScalarOp::kAdd, {value, builder_.Literal(slot.byte_offset)});
}

void SlotAccess::Store(SlotId id, const Place& place, const Expr& value) {
  const Shape& extents = partition_[id].extents;
  const Index element = Flatten(place.at, extents);
  if (!place.is_vector || extents.back() % kLanes == 0) {
    builder_.Store(ArgumentFor(id), element, value, place.lanes());
    return;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    builder_.If(Condition::Less(place.at.back() + lane, extents.back()), [&] {
      builder_.Store(ArgumentFor(id), element + lane, KernelBuilder::Lane(value, lane), 1);
    });
  }
}

void SlotAccess::StoreShared(SlotId slot, const Place& place, const Expr& value) {
  if (const auto copy = shared_.find(slot); copy != shared_.end()) {
    builder_.Store(copy->second.array, copy->second.PositionOf(place), value);
  }
}

}  // namespace kiln
