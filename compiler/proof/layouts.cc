#include "compiler/proof/layouts.h"

#include <cstring>

namespace kiln {

int64_t LaidOutPosition(const Shape& shape, Layout layout, int64_t position) {
  if (layout == Layout::kBhwc) return position;
  const std::array<int64_t, 4> extents = SlicedExtents(shape);
  const std::array<int64_t, 4> ordered = InLayoutOrder(extents, layout);
  const int64_t channels = shape.empty() ? 1 : shape.back();
  const int64_t pixel = position / channels;
  const int64_t channel = position % channels;
  const std::array<int64_t, 4> at =
      InLayoutOrder<int64_t>({pixel / extents[2] / extents[1], pixel / extents[2] % extents[1],
                              pixel % extents[2], channel / kTexelChannels},
                             layout);
  const int64_t texel = ((at[0] * ordered[1] + at[1]) * ordered[2] + at[2]) * ordered[3] + at[3];
  return texel * kTexelChannels + channel % kTexelChannels;
}

Tensor ToDense(const Tensor& laid_out, const Shape& shape, Layout layout) {
  if (layout == Layout::kBhwc) return laid_out;
  Tensor dense = Tensor::Zeros(laid_out.type, shape);
  const int size = SizeOf(dense.type);
  for (int64_t i = 0, count = ElementCount(shape); i < count; ++i) {
    std::memcpy(&dense.bytes[i * size], &laid_out.bytes[LaidOutPosition(shape, layout, i) * size],
                size);
  }
  return dense;
}

Tensor LayOut(const Tensor& dense, Layout layout) {
  if (layout == Layout::kBhwc) return dense;
  Tensor laid_out = Tensor::Zeros(dense.type, LaidOutShape(dense.shape, layout));
  const int size = SizeOf(dense.type);
  for (int64_t i = 0, count = ElementCount(dense.shape); i < count; ++i) {
    std::memcpy(&laid_out.bytes[LaidOutPosition(dense.shape, layout, i) * size],
                &dense.bytes[i * size], size);
  }
  return laid_out;
}

}  // namespace kiln
