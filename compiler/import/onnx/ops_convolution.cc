// Conv, ConvTranspose, DeformConv and Col2Im.
#include <algorithm>

#include "compiler/import/onnx/convolution.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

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
  if (b.IsBounded(x) && call.Has("output_shape")) b.RefuseUnknown("the shape of its input");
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
    const int64_t surplus = (input[i] - 1) * window.stride[i] + window.span(i) - extents[i];
    const int64_t total = std::max<int64_t>(surplus + extra[i], 0);
    window.pad_before[i] = odd_after ? total / 2 : total - total / 2;
    window.pad_after[i] = surplus - window.pad_before[i];
  }
  return window;
}

ConvGeometry ReadGeometry(GraphBuilder& b, Call& call, NodeId image, NodeId weights) {
  return {ReadExplicitWindow(b, call, image, KernelShape(b, weights)), call.Int("group", 1),
          ReadSamePadding(call)};
}

// From sums that have their channels last to ONNX's layout.
NodeId WithBias(GraphBuilder& b, NodeId sums, std::optional<NodeId> bias) {
  if (bias) sums = Add(b, sums, b.Reshape(*bias, {b.extent(sums, -1)}));
  return ToChannelsFirst(b, sums);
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

// Where the taps of a window read along one spatial axis: floats [positions, taps], both flat.
NodeId TapPlaces(GraphBuilder& b, const Window& window, const Shape& positions, size_t axis) {
  const auto coordinates = [&](const Shape& grid, int64_t step, int along) {
    const Shape inner(grid.begin() + static_cast<int64_t>(axis) + 1, grid.end());
    const NodeId flat = Iota(b, ElementCount(grid), along, 2);
    const NodeId outer = Div(b, flat, static_cast<double>(ElementCount(inner)));
    return Mul(b, Binary(b, ScalarOp::kRem, outer, static_cast<double>(grid[axis])),
               static_cast<double>(step));
  };
  const NodeId starts = Sub(b, coordinates(positions, window.stride[axis], 0),
                            static_cast<double>(window.pad_before[axis]));
  const NodeId places = Add(b, starts, coordinates(window.size, window.dilation[axis], 1));
  return Cast(b, places, ValueType::kFloat);
}

// Every tap is sampled where its offsets say. A convolution over the taps then combines them.
NodeId LowerDeformConv(GraphBuilder& b, Call& call) {
  const NodeId x = ImageInput(b, call, 0);
  const NodeId weights = WindowFirst(b, call.Input(1), {1, 0});
  const int64_t groups = call.Int("group", 1);
  const int64_t sets = call.Int("offset_group", 1);
  const Window window = ReadExplicitWindow(b, call, x, KernelShape(b, call.Input(1)));
  // Only its shape and its checks are needed.
  const Shape shape = b.shape(b.Conv(x, weights, window, groups));
  if (!b.ok() || sets < 1 || b.extent(x, -1) % sets != 0) {
    return b.Fail("the channels do not divide into offset_group");
  }
  const Shape positions(shape.begin() + 1, shape.end() - 1);
  const int64_t images = shape[0] * sets;
  const int64_t taps = ElementCount(window.size);
  const int64_t count = ElementCount(positions);

  const NodeId offsets = b.Reshape(call.Input(2), {images, taps, std::ssize(positions), count});
  std::vector<NodeId> places;
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    const NodeId moves = MoveAxis(b, Take(b, offsets, 2, static_cast<int64_t>(axis)), 1, 2);
    places.push_back(Add(b, moves, TapPlaces(b, window, positions, axis)));
  }
  Shape by_set = call.InputShape(0);
  by_set[0] = images;
  by_set[1] /= sets;
  NodeId samples = Sample(b, ToChannelsLast(b, b.Reshape(call.Input(0), by_set)), places, {});
  if (call.Has(4)) {
    samples =
        Mul(b, samples, MoveAxis(b, b.Reshape(call.Input(4), {images, taps, count, 1}), 1, 2));
  }
  samples = MoveAxis(b, b.Reshape(samples, {shape[0], sets, count, taps, by_set[1]}), 1, 3);
  const NodeId columns = b.Reshape(samples, {shape[0], count, taps, b.extent(x, -1)});
  const NodeId filter = b.Reshape(weights, {1, taps, b.extent(weights, -2), shape.back()});
  NodeId result = b.Reshape(b.Conv(columns, filter, {}, groups), shape);
  if (call.Has(3)) result = Add(b, result, b.Reshape(call.Input(3), {shape.back()}));
  return ToChannelsFirst(b, result);
}

// Adds up the windows of one spatial axis. `x` is [any, taps * positions, any], and the middle axis
// becomes `extent`. Each cell looks at the few positions whose windows can cover it.
NodeId OverlapAdd(GraphBuilder& b, NodeId x, const Window& window, size_t axis, int64_t positions,
                  int64_t extent) {
  const auto stride = static_cast<double>(window.stride[axis]);
  const auto dilation = static_cast<double>(window.dilation[axis]);
  const int64_t overlap = std::min((window.span(axis) - 1) / window.stride[axis] + 1, positions);
  const NodeId cell = Add(b, Iota(b, extent, 0, 2), static_cast<double>(window.pad_before[axis]));
  const NodeId latest = Min(b, Div(b, cell, stride), static_cast<double>(positions - 1));
  const NodeId position = Sub(b, latest, Iota(b, overlap));
  const NodeId distance = Sub(b, cell, Mul(b, position, stride));
  const NodeId tap = Min(b, Div(b, distance, dilation), static_cast<double>(window.size[axis] - 1));
  const NodeId is_on_tap = Equal(b, Mul(b, tap, dilation), distance);
  const NodeId covers = And(b, is_on_tap, GreaterEqual(b, position, 0));
  const NodeId terms =
      b.Gather(x, Add(b, Mul(b, tap, static_cast<double>(positions)), position), 1);
  return Squeeze(b, Sum(b, Select(b, Unsqueeze(b, covers, {2}), terms, 0), {2}), {2});
}

NodeId LowerCol2Im(GraphBuilder& b, Call& call) {
  NodeId x = call.InputOfRank(0, 3, 3);
  const Shape extents = call.ConstantInts(1, "the image's shape");
  Shape shape = extents;
  shape.insert(shape.begin(), 1);
  shape.push_back(1);
  // A pool of one such image has a cell for each position of the window.
  const NodeId image = b.Filled(0, ValueType::kFloat, shape);
  const Window window =
      ReadExplicitWindow(b, call, image, call.ConstantInts(2, "the block's shape"));
  const Shape positions = SpatialShape(b, b.Pool(ScalarOp::kAdd, image, window));
  if (!b.ok()) return x;
  const int64_t taps = ElementCount(window.size);
  if (b.extent(x, 1) % taps != 0 || b.extent(x, 2) != ElementCount(positions)) {
    return b.Fail("the input does not hold a block for each position in the image");
  }
  shape = {b.extent(x, 0), b.extent(x, 1) / taps};
  int64_t later_taps = taps;
  int64_t later_positions = ElementCount(positions);
  for (size_t axis = 0; axis < extents.size() && b.ok(); ++axis) {
    later_taps /= window.size[axis];
    later_positions /= positions[axis];
    const int64_t done = ElementCount(shape);
    x = b.Reshape(x, {done, window.size[axis], later_taps, positions[axis], later_positions});
    x = b.Reshape(MoveAxis(b, x, 3, 2),
                  {done, window.size[axis] * positions[axis], later_taps * later_positions});
    x = OverlapAdd(b, x, window, axis, positions[axis], extents[axis]);
    shape.push_back(extents[axis]);
  }
  return Cast(b, b.Reshape(x, shape), call.type(0));
}

}  // namespace

NodeId Convolve(GraphBuilder& b, Call& call, NodeId x, NodeId weights, std::optional<NodeId> bias) {
  x = ToChannelsLast(b, x);
  const ConvGeometry geometry = ReadGeometry(b, call, x, weights);
  return WithBias(b, PaddedConv(b, x, WindowFirst(b, weights, {1, 0}), geometry), bias);
}

NodeId ConvolveIntegers(GraphBuilder& b, Call& call, Factor x, Factor weights,
                        std::optional<NodeId> bias) {
  x.codes = ToChannelsLast(b, x.codes);
  const ConvGeometry geometry = ReadGeometry(b, call, x.codes, weights.codes);
  weights = {WindowFirst(b, weights.codes, {1, 0}), b.Reshape(weights.zero_point, {-1})};
  return WithBias(b, IntegerConv(b, x, weights, geometry), bias);
}

OperatorTable ConvolutionOperators() {
  return {
      {"Col2Im", LowerCol2Im},
      {"Conv", LowerConv},
      {"ConvTranspose", LowerConvTranspose},
      {"DeformConv", LowerDeformConv},
  };
}

}  // namespace kiln::onnx
