// Conv and ConvTranspose.
#include <algorithm>

#include "compiler/import/onnx/convolution.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"

namespace kiln::onnx {
namespace {

// The extents of ONNX's weights after the two axes of channels.
Ints KernelShape(const GraphBuilder& b, NodeId weights) {
  const Shape shape = b.shape(weights);
  return shape.size() < 2 ? Ints{} : Ints(shape.begin() + 2, shape.end());
}

// Puts the window's axes first, and then the axes of channels in the given order.
NodeId WindowFirst(GraphBuilder& b, NodeId weights, const Ints& channel_axes) {
  Ints permutation = AxisRange(2, b.rank(weights));
  permutation.insert(permutation.end(), channel_axes.begin(), channel_axes.end());
  return b.Transpose(weights, permutation);
}

// The result's spatial extents, if the attributes fix them and leave the padding to follow.
Shape RequestedExtents(Call& call, const Shape& input, const Window& window) {
  Shape extents = call.IntList("output_shape");
  // Some exporters put the batch and the channels in front.
  if (extents.size() == input.size() + 2) extents.erase(extents.begin(), extents.begin() + 2);
  const AutoPad mode = ReadAutoPad(call);
  if (extents.empty() && (mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower)) {
    for (size_t i = 0; i < input.size(); ++i) extents.push_back(input[i] * window.stride[i]);
  }
  return extents;
}

Window ReadTransposedWindow(GraphBuilder& b, Call& call, NodeId x, const Ints& size) {
  const Shape input = SpatialShape(b, x);
  Window window = ReadExplicitWindow(b, call, x, size);
  const Shape extents = RequestedExtents(call, input, window);
  Ints extra = call.IntList("output_padding");
  if (extra.empty()) extra.assign(input.size(), 0);
  if (extra.size() != input.size() || (!extents.empty() && extents.size() != input.size())) {
    b.Fail("output_padding and output_shape must have one number per spatial axis");
  }
  const bool odd_after = ReadAutoPad(call) == AutoPad::kSameUpper;
  for (size_t i = 0; i < input.size() && b.ok(); ++i) {
    if (extents.empty()) {
      window.pad_after[i] -= extra[i];
      continue;
    }
    const int64_t surplus = (input[i] - 1) * window.stride[i] + WindowSpan(window, i) - extents[i];
    const int64_t total = std::max<int64_t>(surplus + extra[i], 0);
    window.pad_before[i] = odd_after ? total / 2 : total - total / 2;
    window.pad_after[i] = surplus - window.pad_before[i];
  }
  return window;
}

NodeId LowerConv(GraphBuilder& b, Call& call) {
  const NodeId x = call.InputOfRank(0, 3, 5);
  const NodeId weights = call.Input(1);
  return Convolve(b, call, x, weights, call.OptionalInput(2));
}

NodeId LowerConvTranspose(GraphBuilder& b, Call& call) {
  const NodeId x = ImageInput(b, call, 0);
  const NodeId weights = call.Input(1);
  const std::optional<NodeId> bias = call.OptionalInput(2);
  const Window window = ReadTransposedWindow(b, call, x, KernelShape(b, weights));
  const int64_t groups = call.Int("group", 1);
  return ToChannelsFirst(
      b, TransposedConv(b, x, WindowFirst(b, weights, {0, 1}), bias, window, groups));
}

}  // namespace

NodeId Convolve(GraphBuilder& b, Call& call, NodeId x, NodeId weights, std::optional<NodeId> bias) {
  x = ToChannelsLast(b, x);
  const Window window = ReadWindow(b, call, x, KernelShape(b, weights));
  const int64_t groups = call.Int("group", 1);
  NodeId result = b.Conv(x, WindowFirst(b, weights, {1, 0}), window, groups);
  if (bias) result = Add(b, result, b.Reshape(*bias, {b.extent(result, -1)}));
  return ToChannelsFirst(b, result);
}

OperatorTable ConvolutionOperators() {
  return {
      {"Conv", LowerConv},
      {"ConvTranspose", LowerConvTranspose},
  };
}

}  // namespace kiln::onnx
