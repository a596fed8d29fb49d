#include <algorithm>
#include <cstring>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"
#include "compiler/graph/span.h"

namespace kiln {
namespace {

constexpr int64_t kElementBytes = 4;

void CopyStrided(const Shape& shape, const uint8_t* from, const Ints& from_strides, uint8_t* to,
                 const Ints& to_strides) {
  ForEachRow<2>(shape, {from_strides, to_strides}, [from, to](const Row<2> row) {
    for (int64_t i = 0; i < row.count; ++i) {
      std::memcpy(to + row.Index(1, i) * kElementBytes, from + row.Index(0, i) * kElementBytes,
                  kElementBytes);
    }
  });
}

int64_t ElementsBefore(const Shape& shape, int axis) {
  return ElementCount(Shape(shape.begin(), shape.begin() + axis));
}

}  // namespace

void Evaluate(const op::Reshape& /*reshape*/, Arguments arguments, Tensor& result) {
  std::memcpy(result.bytes.data(), arguments[0].bytes, result.bytes.size());
}

void Evaluate(const op::Transpose& transpose, Arguments arguments, Tensor& result) {
  const Ints operand_strides = BroadcastStrides(arguments[0].shape);
  const Ints to_strides = BroadcastStrides(result.shape);
  Ints from_strides;
  for (const int64_t axis : transpose.permutation) from_strides.push_back(operand_strides[axis]);
  // A narrow strip of the result's columns reads few enough lines of the operand to keep in cache.
  constexpr int64_t kStripWidth = 32;
  const int64_t columns = result.shape.back();
  const int64_t width = from_strides.back() > 1 ? kStripWidth : columns;
  Shape strip = result.shape;
  for (int64_t column = 0; column < columns; column += width) {
    strip.back() = std::min(width, columns - column);
    CopyStrided(strip, arguments[0].bytes + column * from_strides.back() * kElementBytes,
                from_strides, result.bytes.data() + column * kElementBytes, to_strides);
  }
}

void Evaluate(const op::Slice& slice, Arguments arguments, Tensor& result) {
  const Argument& x = arguments[0];
  if (x.type == ValueType::kFloat) {
    std::ranges::fill(result.As<float>(), static_cast<float>(slice.fill));
  } else {
    std::ranges::fill(result.As<int32_t>(), SaturateToInt(slice.fill));
  }
  Ints from_strides = BroadcastStrides(x.shape);
  const Ints to_strides = BroadcastStrides(result.shape);
  const uint8_t* from = x.bytes;
  uint8_t* to = result.bytes.data();
  Shape inside;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    const auto [begin, end] =
        InsideSpan(slice.start[axis], slice.step[axis], result.shape[axis], x.shape[axis]);
    if (begin == end) return;
    inside.push_back(end - begin);
    from += (slice.start[axis] + begin * slice.step[axis]) * from_strides[axis] * kElementBytes;
    to += begin * to_strides[axis] * kElementBytes;
    from_strides[axis] *= slice.step[axis];
  }
  CopyStrided(inside, from, from_strides, to, to_strides);
}

void Evaluate(const op::Concat& concat, Arguments arguments, Tensor& result) {
  const Ints to_strides = BroadcastStrides(result.shape);
  int64_t offset = 0;
  for (const Argument& part : arguments) {
    CopyStrided(part.shape, part.bytes, BroadcastStrides(part.shape),
                result.bytes.data() + offset * kElementBytes, to_strides);
    offset += part.shape[concat.axis] * to_strides[concat.axis];
  }
}

void Evaluate(const op::Gather& gather, Arguments arguments, Tensor& result) {
  const Argument& data = arguments[0];
  const std::span indices(arguments[1].As<int32_t>(), ElementCount(arguments[1].shape));
  const int64_t blocks = ElementsBefore(data.shape, gather.axis);
  const int64_t extent = data.shape[gather.axis];
  const int64_t item_bytes = ElementCount(data.shape) / blocks / extent * kElementBytes;
  uint8_t* to = result.bytes.data();
  for (int64_t block = 0; block < blocks; ++block) {
    for (const int32_t index : indices) {
      const int64_t item = block * extent + std::clamp<int64_t>(index, 0, extent - 1);
      to = std::copy_n(data.bytes + item * item_bytes, item_bytes, to);
    }
  }
}

}  // namespace kiln
