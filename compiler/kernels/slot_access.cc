#include "compiler/kernels/slot_access.h"

#include <algorithm>

#include "compiler/partition/bytes.h"
#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

Index ElementAt(const Slot& slot, const Coordinates& at) {
  if (slot.layout == Layout::kBhwc) return Flatten(at, slot.extents);
  if (at.empty()) return 0;
  const auto batch_end = at.end() - std::min<int64_t>(std::ssize(at), 3);
  std::array<Index, 4> bhwd = {Flatten({at.begin(), batch_end}, slot.extents)};
  std::copy_backward(batch_end, at.end(), bhwd.end());
  bhwd[3] = at.back() / kLanes;
  const Index vector = Flatten(InLayoutOrder(bhwd, slot.layout),
                               InLayoutOrder(SlicedExtents(slot.extents), slot.layout));
  return vector * kLanes + at.back() % kLanes;
}

}  // namespace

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
  const Slot& added = partition_[slot];
  return builder_.AddTensor({.buffer = added.buffer,
                             .storage = added.storage,
                             .type = added.type,
                             .width = added.width,
                             .has_own_object = added.has_own_object(),
                             .bank = added.bank});
}

Expr SlotAccess::LoadShared(const SharedCopy& copy, const Place& place) {
  const Index position = copy.PositionOf(place);
  if (place.is_vector || !HasVectors(copy.box.extents)) {
    return builder_.Load(copy.array, position, place.lanes());
  }
  return LaneAt(builder_.Load(copy.array, position, kLanes), place.at.back());
}

Expr SlotAccess::LaneAt(const Expr& vector, const Index& element) {
  Expr value = KernelBuilder::Lane(vector, kLanes - 1);
  for (int lane = kLanes - 2; lane >= 0; --lane) {
    value = builder_.Select(Condition::Less(element % kLanes, lane + 1),
                            KernelBuilder::Lane(vector, lane), value);
  }
  return value;
}

Expr SlotAccess::LoadWordsAt(SlotId id, const Place& place) {
  const Slot& slot = partition_[id];
  const int in_word = 32 / slot.field_bits;
  Coordinates at = place.at;
  at.end()[-2] = at.end()[-2] / in_word;
  at.back() = at.back() * in_word;
  const Index position = Flatten(at, slot.extents) / (int64_t{in_word} * place.lanes());
  return builder_.LoadWords(ArgumentFor(id), position, place.lanes());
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
  const ValueType type = partition_.graph[slot.node].type;
  Expr value;
  if (slot.order == ByteOrder::kByWords) {
    const Expr words = LoadWordsAt(id, place);
    const Expr shift = builder_.FromIndex(place.at.end()[-2] % kNibblesInWord * slot.field_bits);
    value = builder_.Instantiate({"($0 >> $1) & 15", true}, ValueType::kInt, {words, shift});
    value = builder_.Apply(ScalarOp::kToFloat, {value});
  } else {
    const Index element = ElementAt(slot, place.at);
    const int lanes = slot.type == StorageType::kBuffer ? place.lanes() : kLanes;
    value = slot.field_bits > 0
                ? builder_.LoadFields(ArgumentFor(id), element, slot.field_bits, type, lanes)
                : builder_.Load(ArgumentFor(id), element, type, lanes);
    if (lanes > place.lanes()) value = LaneAt(value, element);
  }
  if (slot.code_offset == 0) return value;
  return builder_.Apply(ScalarOp::kAdd, {value, builder_.Literal(slot.code_offset, type)});
}

Expr SlotAccess::WithZeroPadding(const Expr& value, const Place& place, const Shape& shape) {
  if (place.is_vector && shape.back() % kLanes == 0) return value;
  const Expr zero = builder_.Literal(0, value.type);
  std::array<Expr, kLanes> lanes = {KernelBuilder::Lane(value, 0), zero, zero, zero};
  for (int lane = 1; lane < place.lanes(); ++lane) {
    lanes[lane] = builder_.Select(Condition::Less(place.at.back() + lane, shape.back()),
                                  KernelBuilder::Lane(value, lane), zero);
  }
  return builder_.Pack(lanes);
}

void SlotAccess::Store(SlotId id, const Place& place, const Expr& value) {
  const Slot& slot = partition_[id];
  const Shape& extents = slot.extents;
  const Index element = ElementAt(slot, place.at);
  // The partitioner has seen to it that only a tensor of one channel comes as scalars.
  if (slot.layout != Layout::kBhwc) {
    const Expr padded = WithZeroPadding(value, place, partition_.graph[slot.node].shape);
    builder_.Store(ArgumentFor(id), element, padded, kLanes);
    return;
  }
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
