// Pooling, and its inverse.
#include <algorithm>

#include "compiler/graph/limits.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/quantization.h"
#include "compiler/lowering/scatter.h"

namespace kiln::onnx {
namespace {

using enum ScalarOp;

struct PoolWindow {
  Window window;
  // See AveragePoolOptions.
  Ints overhang;
};

// ceil_mode adds a last position that hangs over the end, unless it would start past the input.
PoolWindow ReadPoolWindow(GraphBuilder& b, Call& call, NodeId image) {
  const Shape extents = SpatialShape(b, image);
  PoolWindow pool = {ReadWindow(b, call, image), Ints(extents.size(), 0)};
  if (!call.Flag("ceil_mode") || !b.ok()) return pool;
  Window& window = pool.window;
  for (size_t i = 0; i < extents.size(); ++i) {
    const int64_t stride = window.stride[i];
    const int64_t input_end = window.pad_before[i] + extents[i];
    const int64_t room = input_end + window.pad_after[i] - window.span(i);
    int64_t last_start = (room + stride - 1) / stride * stride;
    if (last_start >= input_end) last_start -= stride;
    // This amount gives the same positions at every size of a bounded axis.
    const int64_t most = std::min(stride, window.span(i) - window.pad_after[i]) - 1;
    const bool is_static = b.size(image, static_cast<int64_t>(i) + 1).is_constant();
    pool.overhang[i] = std::max<int64_t>(is_static ? last_start - room : most, 0);
    window.pad_after[i] += pool.overhang[i];
  }
  return pool;
}

NodeId LowerAveragePool(GraphBuilder& b, Call& call) {
  const NodeId x = ImageInput(b, call, 0);
  auto [window, overhang] = ReadPoolWindow(b, call, x);
  // ONNX counts a dilated window's overhang as padding, and any other window's as nothing.
  if (std::ranges::any_of(window.dilation, [](int64_t step) { return step > 1; })) overhang.clear();
  return ToChannelsFirst(b, AveragePool(b, x, window, {call.Flag("count_include_pad"), overhang}));
}

// The p-norm, given how to sum.
template <typename Summation>
NodeId LpNorm(GraphBuilder& b, Call& call, NodeId x, const Summation& sum) {
  const double p = call.opset() < 2 ? call.Float("p", 2) : static_cast<double>(call.Int("p", 2));
  return Binary(b, kPow, sum(Binary(b, kPow, Abs(b, x), p)), 1 / p);
}

NodeId LowerLpPool(GraphBuilder& b, Call& call) {
  const NodeId x = ImageInput(b, call, 0);
  const Window window = ReadPoolWindow(b, call, x).window;
  return ToChannelsFirst(
      b, LpNorm(b, call, x, [&](NodeId terms) { return b.Pool(kAdd, terms, window); }));
}

Ints SpatialAxes(Call& call) { return AxisRange(2, std::ssize(call.InputShape(0))); }

NodeId LowerGlobalAveragePool(GraphBuilder& b, Call& call) {
  return Mean(b, call.Input(0), SpatialAxes(call));
}

NodeId LowerGlobalMaxPool(GraphBuilder& b, Call& call) {
  return b.Reduce(kMax, call.Input(0), SpatialAxes(call));
}

NodeId LowerGlobalLpPool(GraphBuilder& b, Call& call) {
  return LpNorm(b, call, call.Input(0),
                [&](NodeId terms) { return Sum(b, terms, SpatialAxes(call)); });
}

// For each cell of one grid, some cells of another: two matrices [cells, candidates].
struct Candidates {
  // Flat indices into the other grid.
  NodeId cells;
  // False where a candidate lies outside it.
  NodeId valid;
};

// `coordinate(axis, cell, candidate)` gives a candidate's place on one axis of `other`.
template <typename Coordinate>
Candidates FindCandidates(GraphBuilder& b, const Shape& grid, const Shape& counts,
                          const Shape& other, const Coordinate& coordinate) {
  const int axes = static_cast<int>(grid.size());
  Candidates found = {b.Scalar(0, ValueType::kInt), b.Scalar(1, ValueType::kBool)};
  for (int axis = 0; axis < axes; ++axis) {
    const NodeId cell = Iota(b, grid[axis], axis, 2 * axes);
    const NodeId place = coordinate(axis, cell, Iota(b, counts[axis], axes + axis, 2 * axes));
    const auto extent = static_cast<double>(other[axis]);
    found.cells = Add(b, Mul(b, found.cells, extent), place);
    found.valid = And(b, found.valid, Equal(b, place, Clamp(b, place, 0, extent - 1)));
  }
  found.cells = Flatten(b, found.cells, axes);
  found.valid = Flatten(b, found.valid, axes);
  return found;
}

// Each channel of each image as one row.
NodeId Planes(GraphBuilder& b, NodeId channels_first) { return Flatten(b, channels_first, 2); }

// The flat index at which each plane starts, as a column.
NodeId PlaneStarts(GraphBuilder& b, NodeId planes, const Shape& extents) {
  return Mul(b, Iota(b, b.extent(planes, 0), 0, 2), static_cast<double>(ElementCount(extents)));
}

NodeId ToColumnMajor(GraphBuilder& b, NodeId index, const Shape& extents) {
  NodeId result = b.Scalar(0, ValueType::kInt);
  for (auto axis = extents.rbegin(); axis != extents.rend(); ++axis) {
    const auto extent = static_cast<double>(*axis);
    result = Mul(b, result, extent);
    result = Add(b, result, Binary(b, kRem, index, extent));
    index = Div(b, index, extent);
  }
  return result;
}

// Where in the whole input each maximum is first found. Both tensors are channels last.
NodeId MaxPoolIndices(GraphBuilder& b, Call& call, NodeId x, NodeId pooled, const Window& window) {
  const Shape extents = SpatialShape(b, x);
  const auto tap_place = [&](int axis, NodeId cell, NodeId tap) {
    const NodeId start = Mul(b, cell, static_cast<double>(window.stride[axis]));
    const NodeId padded = Add(b, start, Mul(b, tap, static_cast<double>(window.dilation[axis])));
    return Sub(b, padded, static_cast<double>(window.pad_before[axis]));
  };
  const Candidates taps =
      FindCandidates(b, SpatialShape(b, pooled), window.size, extents, tap_place);
  const NodeId planes = Planes(b, ToChannelsFirst(b, x));
  pooled = ToChannelsFirst(b, pooled);
  const NodeId maxima = Unsqueeze(b, Planes(b, pooled), {2});
  const NodeId hits = And(b, taps.valid, IsSame(b, b.Gather(planes, taps.cells, 1), maxima));
  const auto last = static_cast<double>(ElementCount(extents) - 1);
  NodeId first = Squeeze(b, b.Reduce(kMin, Select(b, hits, taps.cells, last), {2}), {2});
  if (call.Flag("storage_order")) first = ToColumnMajor(b, first, extents);
  first = Add(b, first, PlaneStarts(b, planes, extents));
  return b.Reshape(first, b.shape(pooled));
}

NodeId LowerMaxPool(GraphBuilder& b, Call& call) {
  NodeId x = ImageInput(b, call, 0);
  const bool are_ints = b.type(x) == ValueType::kInt;
  if (!are_ints) x = AsReal(b, x);
  const Window window = ReadPoolWindow(b, call, x).window;
  NodeId pooled = b.Pool(kMax, x, window);
  // A window in the padding gives the least int, which the dtype may lack.
  if (are_ints) pooled = Max(b, pooled, static_cast<double>(RangeOf(call.type(0)).min));
  call.IgnoreAttribute("storage_order");
  if (call.Wants(1) && b.IsBounded(x)) b.RefuseUnknown("the shape that its indices count in");
  if (call.Wants(1) && b.ok()) {
    call.SetOutput(1, MaxPoolIndices(b, call, x, pooled, window), DataType::kInt64);
    if (!call.Flag("storage_order")) call.SetIndexSource(1, {window, call.InputShape(0)});
  }
  return ToChannelsFirst(b, Cast(b, pooled, ValueTypeOf(call.type(0))));
}

// For a MaxPool's indices. Each cell of the result looks for its own index among the pooled cells
// whose windows cover it.
NodeId UnpoolInWindows(GraphBuilder& b, NodeId x, NodeId indices, const Window& window,
                       const Shape& pooled, const Shape& extents) {
  Shape counts;
  for (size_t i = 0; i < pooled.size(); ++i) {
    counts.push_back((window.span(i) - 1) / window.stride[i] + 1);
  }
  const auto window_place = [&](int axis, NodeId cell, NodeId steps_back) {
    const NodeId padded = Add(b, cell, static_cast<double>(window.pad_before[axis]));
    return Sub(b, Div(b, padded, static_cast<double>(window.stride[axis])), steps_back);
  };
  const Candidates windows = FindCandidates(b, extents, counts, pooled, window_place);
  const NodeId planes = Planes(b, x);
  const NodeId starts = PlaneStarts(b, planes, extents);
  const NodeId own = Unsqueeze(b, Add(b, starts, Iota(b, ElementCount(extents))), {2});
  const NodeId named = b.Gather(Planes(b, indices), windows.cells, 1);
  const NodeId hits = And(b, windows.valid, Equal(b, named, own));
  const NodeId source = Squeeze(b, b.Reduce(kMax, Select(b, hits, windows.cells, -1), {2}), {2});
  const NodeId values = GatherElements(b, planes, source, 1, Indices::kClamped);
  return Select(b, Less(b, source, 0), 0, values);
}

// For any indices, each of which may name any of the result's `elements`.
NodeId UnpoolAnywhere(GraphBuilder& b, NodeId x, NodeId indices, int64_t elements) {
  const int64_t count = ElementCount(b.shape(x));
  if (count == 0 || elements == 0) return b.Filled(0, b.type(x), {elements});
  CheckWithin(b, indices, 0, elements - 1, "an index");
  const NodeId targets = Cast(b, b.Reshape(indices, {count}), ValueType::kInt);
  const NodeId writers = LastWriters(b, targets, elements);
  return Select(b, Less(b, writers, 0), 0, b.Gather(b.Reshape(x, {count}), writers, 0));
}

NodeId LowerMaxUnpool(GraphBuilder& b, Call& call) {
  const NodeId image = ToChannelsLast(b, call.InputOfRank(0, 3, kMaxModelRank));
  const Shape pooled = SpatialShape(b, image);
  const Window window = ReadExplicitWindow(b, call, image);
  Shape shape = call.InputShape(0);
  if (call.InputShape(1) != shape) return b.Fail("the values and indices differ in shape");
  if (!IsInteger(b.type(call.Input(1)))) return b.Fail("the indices must be integers");
  if (!b.ok()) return image;
  for (size_t i = 0; i < pooled.size(); ++i) {
    shape[i + 2] = (pooled[i] - 1) * window.stride[i] + window.span(i) - window.pad_before[i] -
                   window.pad_after[i];
  }
  if (call.Has(2)) shape = call.ConstantInts(2, "the output shape");
  if (shape.size() != pooled.size() + 2)
    return b.Fail("the output shape must have the input's rank");
  if (const absl::Status size = CheckShape(shape); !size.ok()) return b.Fail(size);
  const NodeId x = call.Input(0);
  const NodeId indices = call.Input(1);
  const IndexSource* source = call.IndexSourceOf(1);
  if (source == nullptr || source->input_shape != shape) {
    return b.Reshape(UnpoolAnywhere(b, x, indices, ElementCount(shape)), shape);
  }
  // The pool's window may differ from this operator's, which only decides the shape.
  const Shape extents(shape.begin() + 2, shape.end());
  return b.Reshape(UnpoolInWindows(b, x, indices, source->window, pooled, extents), shape);
}

}  // namespace

OperatorTable PoolingOperators() {
  return {
      {"AveragePool", LowerAveragePool},
      {"GlobalAveragePool", LowerGlobalAveragePool},
      {"GlobalLpPool", LowerGlobalLpPool},
      {"GlobalMaxPool", LowerGlobalMaxPool},
      {"LpPool", LowerLpPool},
      {"MaxPool", LowerMaxPool},
      {"MaxUnpool", LowerMaxUnpool},
  };
}

}  // namespace kiln::onnx
