#include <algorithm>
#include <cstring>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/interval.h"
#include "compiler/graph/rows.h"

namespace kiln {
namespace {

// Copies a box of `shape`, which starts at the element `first` of each tensor.
void CopyStrided(const Shape& shape, const Argument& from, const Ints& from_strides, Tensor& to,
                 const Ints& to_strides, std::array<int64_t, 2> first) {
  WithHostType(from.type, [&]<typename T>(T) {
    const T* source = from.As<T>() + first[0];
    T* target = to.As<T>().data() + first[1];
    ForEachRow<2>(shape, {from_strides, to_strides}, [source, target](const Row<2> row) {
      for (int64_t i = 0; i < row.count; ++i) target[row.Index(1, i)] = source[row.Index(0, i)];
    });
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
    CopyStrided(strip, arguments[0], from_strides, result, to_strides,
                {column * from_strides.back(), column});
  }
}

void Evaluate(const op::Slice& slice, Arguments arguments, Tensor& result) {
  const Argument& x = arguments[0];
  WithHostType(x.type, [&]<typename T>(T) {
    std::ranges::fill(result.As<T>(), std::is_integral_v<T>
                                          ? static_cast<T>(SaturateToLong(slice.fill))
                                          : static_cast<T>(slice.fill));
  });
  Ints from_strides = BroadcastStrides(x.shape);
  const Ints to_strides = BroadcastStrides(result.shape);
  int64_t from = 0;
  int64_t to = 0;
  Shape inside;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    const auto [begin, end] =
        InsideInterval(slice.start[axis], slice.step[axis], result.shape[axis], x.shape[axis]);
    if (begin == end) return;
    inside.push_back(end - begin);
    from += (slice.start[axis] + begin * slice.step[axis]) * from_strides[axis];
    to += begin * to_strides[axis];
    from_strides[axis] *= slice.step[axis];
  }
  CopyStrided(inside, x, from_strides, result, to_strides, {from, to});
}

void Evaluate(const op::Update& update, Arguments arguments, Tensor& result) {
  const Argument& rows = arguments[1];
  const int64_t count = rows.shape[update.axis];
  const int64_t extent = result.shape[update.axis];
  const int64_t start = std::clamp<int64_t>(*arguments[2].As<int32_t>(), 0, extent - count);
  const int64_t outer = ElementCount({rows.shape.begin(), rows.shape.begin() + update.axis});
  const int64_t row_bytes = std::ssize(result.bytes) / outer / extent;
  std::copy_n(arguments[0].bytes, result.bytes.size(), result.bytes.begin());
  for (int64_t i = 0; i < outer; ++i) {
    std::copy_n(rows.bytes + i * count * row_bytes, count * row_bytes,
                result.bytes.begin() + (i * extent + start) * row_bytes);
  }
}

void Evaluate(const op::Concat& concat, Arguments arguments, Tensor& result) {
  const Ints to_strides = BroadcastStrides(result.shape);
  int64_t offset = 0;
  for (const Argument& part : arguments) {
    CopyStrided(part.shape, part, BroadcastStrides(part.shape), result, to_strides, {0, offset});
    offset += part.shape[concat.axis] * to_strides[concat.axis];
  }
}

void Evaluate(const op::Gather& gather, Arguments arguments, Tensor& result) {
  const Argument& data = arguments[0];
  const std::span indices(arguments[1].As<int32_t>(), ElementCount(arguments[1].shape));
  const int64_t blocks = ElementsBefore(data.shape, gather.axis);
  const int64_t extent = data.shape[gather.axis];
  const int64_t item_bytes = ElementCount(data.shape) / blocks / extent * SizeOf(result.type);
  uint8_t* to = result.bytes.data();
  for (int64_t block = 0; block < blocks; ++block) {
    for (const int32_t index : indices) {
      const int64_t item = block * extent + std::clamp<int64_t>(index, 0, extent - 1);
      to = std::copy_n(data.bytes + item * item_bytes, item_bytes, to);
    }
  }
}

}  // namespace kiln
