#include "compiler/memory/constant_pool.h"

#include <cstring>

#include "compiler/codegen/index.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

// Ints are copied through `row` as they are.
void PackRow(const Slot& slot, std::span<const float> row, char* to) {
  if (slot.storage == DataType::kUint8) {
    for (const float value : row)
      *to++ = static_cast<char>(static_cast<int>(value) - slot.byte_offset);
  } else if (slot.storage == DataType::kFloat16) {
    for (const float value : row) {
      const uint16_t half = FloatToHalf(value);
      std::memcpy(to, &half, sizeof(half));
      to += sizeof(half);
    }
  } else {
    std::memcpy(to, row.data(), row.size_bytes());
  }
}

}  // namespace

void ConstantPool::Gather(std::span<const SlotId> slots) {
  const auto is_missing = [&](SlotId slot) {
    return partition_[slot].buffer == BufferRole::kConstants && !regions_.contains(slot);
  };
  uint64_t needed = 0;
  for (const SlotId slot : slots) {
    if (is_missing(slot)) needed += RoundUp(partition_[slot].bytes(), kSlotAlignment);
  }
  if (needed == 0) return;
  if (regions_.empty() || plan_.buffers[buffer_].size + needed > plan_.target.limits.buffer_bytes) {
    regions_.clear();
    buffer_ = plan_.buffers.size();
    plan_.buffers.push_back({BufferRole::kConstants});
  }
  for (const SlotId slot : slots) {
    if (!is_missing(slot)) continue;
    const std::string_view bytes = Bytes(partition_[slot]);
    uint64_t& used = plan_.buffers[buffer_].size;
    regions_[slot] = {buffer_, used, bytes.size()};
    plan_.constants.push_back({regions_[slot], bytes});
    used += RoundUp(std::ssize(bytes), kSlotAlignment);
  }
}

std::string_view ConstantPool::Bytes(const Slot& slot) {
  const Node& node = partition_.graph[slot.node];
  const Tensor& tensor = *node.As<op::Constant>()->tensor;
  if (slot.extents == node.shape && slot.storage == tensor.type) {
    return {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()};
  }

  std::string& packed = packed_.emplace_back(slot.bytes(), '\0');
  const int64_t width = node.shape.back();
  const int64_t row_bytes = slot.extents.back() * SizeOf(slot.storage);
  for (int64_t row = 0; row < ElementCount(node.shape) / width; ++row) {
    const float* from = tensor.As<float>().data() + row * width;
    char* to = packed.data() + row * row_bytes;
    PackRow(slot, {from, from + width}, to);
  }
  return packed;
}

}  // namespace kiln
