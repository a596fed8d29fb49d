#include "compiler/assemble/packed_constants.h"

#include <cstring>
#include <span>

#include "plan_format/support/half.h"

namespace kiln {
namespace {

// Ints are copied through `row` as they are.
void PackRow(const Slot& slot, std::span<const float> row, char* to) {
  if (slot.storage == DataType::kFloat16) {
    for (const float value : row) {
      const uint16_t half = FloatToHalf(value);
      std::memcpy(to, &half, sizeof(half));
      to += sizeof(half);
    }
  } else {
    std::memcpy(to, row.data(), row.size_bytes());
  }
}

std::string_view Repack(const Slot& slot, const PackedTensor& weights, std::string& storage) {
  const auto size = static_cast<size_t>(slot.bytes());
  const bool fills_slot = slot.extents == weights.shape() &&
                          ElementCount(slot.extents) * slot.element_bits() == 8 * slot.bytes();
  if (fills_slot && slot.code_offset == 0 && weights.IsRowMajor()) {
    return {reinterpret_cast<const char*>(weights.storage().data()), size};
  }
  storage.resize(size);
  weights.WriteUnsigned(slot.extents, reinterpret_cast<uint8_t*>(storage.data()));
  return storage;
}

std::string_view Pack(const Slot& slot, const Node& node, std::string& storage) {
  if (const PackedTensor* weights = PackedValue(node)) return Repack(slot, *weights, storage);
  const Tensor& tensor = *node.As<op::Constant>()->tensor;
  const bool is_padded = slot.extents != node.shape;
  if (!is_padded && slot.storage == tensor.type) {
    return {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()};
  }
  storage.resize(slot.bytes());
  const std::span<const float> values = tensor.As<float>();
  const size_t width = is_padded ? node.shape.back() : values.size();
  const int64_t row_bytes = slot.extents.back() * SizeOf(slot.storage);
  for (size_t row = 0; row * width < values.size(); ++row) {
    PackRow(slot, values.subspan(row * width, width), storage.data() + row * row_bytes);
  }
  return storage;
}

}  // namespace

const PackedConstants::Packed& PackedConstants::Get(SlotId id) const {
  Entry& entry = entries_[id.index];
  std::call_once(entry.made, [&] {
    const Slot& slot = partition_[id];
    const std::string_view bytes = Pack(slot, partition_.graph[slot.node], entry.storage);
    entry.packed = {bytes, Digest::Of(bytes)};
  });
  return entry.packed;
}

std::jthread PackedConstants::PackAhead() const {
  return std::jthread([this](const std::stop_token& stop) {
    for (auto index = static_cast<int32_t>(entries_.size());
         index-- > 0 && !stop.stop_requested();) {
      if (partition_[{index}].buffer == BufferRole::kConstants) Get({index});
    }
  });
}

}  // namespace kiln
