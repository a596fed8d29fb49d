#include "compiler/import/tflite/windows.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace kiln::tflite {

Window Padded(GraphBuilder& b, NodeId x, const Window& window, fb::Padding padding) {
  if (padding == fb::Padding::SAME) return WithSamePadding(b, x, window);
  if (padding != fb::Padding::VALID) b.Fail("the padding is neither SAME nor VALID");
  return window;
}

Window PoolWindow(GraphBuilder& b, NodeId x, const fb::Pool2DOptions& options) {
  const Window window = {.size = {options.filter_h(), options.filter_w()},
                         .stride = {options.stride_h(), options.stride_w()}};
  return Padded(b, x, window, options.padding());
}

ConvGeometry GeometryOf(GraphBuilder& b, NodeId x, NodeId weights, const Window& steps,
                        fb::Padding padding) {
  const int64_t groups = b.extent(x, -1) / std::max<int64_t>(b.extent(weights, -2), 1);
  if (padding == fb::Padding::SAME) return {steps, groups, OddPadding::kAfter};
  return {Padded(b, x, steps, padding), groups};
}

Ints WantedExtents(const Operator& op, int rank) {
  const Ints shape = op.ConstantInts(0, "the output's shape", rank);
  return {shape.begin() + 1, shape.end() - 1};
}

Window TransposedWindow(GraphBuilder& b, NodeId x, NodeId weights, Window steps,
                        fb::Padding padding, const Ints& wanted) {
  if (!RequireRank(b, x, b.rank(weights), "the input")) return steps;
  if (std::ranges::min(steps.stride) < 1) {
    b.Fail(absl::StrCat("the strides ", ToString(steps.stride), " must be positive"));
    return steps;
  }
  for (int i = 0; i < std::ssize(wanted); ++i) {
    const int64_t stride = steps.stride[i];
    const int64_t span = (b.extent(weights, i) - 1) * steps.dilation[i] + 1;
    const int64_t whole = (b.extent(x, i + 1) - 1) * stride + span;
    const int64_t last_start = (wanted[i] - 1) / stride * stride;
    const int64_t total = padding == fb::Padding::SAME ? last_start + span - wanted[i] : 0;
    steps.pad_before.push_back(std::max<int64_t>(total, 0) / 2);
    steps.pad_after.push_back(whole - steps.pad_before.back() - wanted[i]);
  }
  return steps;
}

}  // namespace kiln::tflite
