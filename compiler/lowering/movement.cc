#include "compiler/lowering/movement.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"

namespace kiln {
namespace {

using enum ScalarOp;

Shape Part(const Shape& shape, int64_t begin, int64_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}

Shape Join(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool AreWithin(const Ints& values, int64_t low, int64_t high) {
  return std::ranges::all_of(values, [&](int64_t value) { return value >= low && value <= high; });
}

// Which of `rank` axes are listed.
std::vector<bool> AxisSet(GraphBuilder& b, const Ints& axes, int rank) {
  std::vector<bool> listed(rank);
  for (const int64_t axis : axes) {
    const int index = b.Axis(axis, rank);
    if (!b.ok()) break;
    if (listed[index]) b.Fail(absl::StrCat("the axes ", ToString(axes), " repeat"));
    listed[index] = true;
  }
  return listed;
}

NodeId ClampIndices(GraphBuilder& b, NodeId indices, const Size& extent) {
  return b.Map(kMin, {b.Map(kMax, {indices, b.ValueOf(0)}), b.ValueOf(extent - 1)});
}

// The element of an axis that each of `count` positions from `first` shows, inside it or outside.
// Computed in the graph, where a short list folds and a long one takes no memory.
NodeId PaddingSources(GraphBuilder& b, PadMode mode, const Size& first, const Size& count,
                      const Size& extent) {
  const auto positions_from = [&](const Size& start) {
    return b.Map(kAdd, {Iota(b, count), b.ValueOf(start)});
  };
  const auto within = [&](const Size& period) {
    return b.Map(kRem,
                 {positions_from(b.Compute(kRem, first, period) + period), b.ValueOf(period)});
  };
  if (mode == PadMode::kEdge || extent == 1) return ClampIndices(b, positions_from(first), extent);
  if (mode == PadMode::kWrap) return within(extent);
  const Size mirror = extent * 2 - (mode == PadMode::kReflect ? 2 : 1);
  const NodeId folded = within(mode == PadMode::kReflect ? mirror : mirror + 1);
  return b.Map(kMin, {folded, b.Map(kSub, {b.ValueOf(mirror), folded})});
}

// As SliceAxis, unchecked.
NodeId Stretch(GraphBuilder& b, NodeId x, int axis, const Size& start, const Size& count,
               int64_t step) {
  if (!b.ok()) return x;
  if (!start.is_constant()) {
    const NodeId offsets = b.Map(kMul, {Iota(b, count), b.ValueOf(step)});
    return b.Gather(x, b.Map(kAdd, {offsets, b.ValueOf(start)}), axis);
  }
  Sizes sizes = b.sizes(x);
  Ints starts(sizes.size(), 0);
  Ints steps(sizes.size(), 1);
  starts[axis] = start.constant();
  steps[axis] = count.max() > 1 ? step : 1;
  sizes[axis] = count;
  return b.WithSizes(b.Slice(b.AtBounds(x), starts, steps, ShapeFor(sizes)), sizes);
}

// Ints, which lie in [0, extent) unless they are clamped or the run fails.
NodeId ResolveIndices(GraphBuilder& b, NodeId indices, const Size& extent, Indices kind) {
  if (!IsInteger(b.type(indices))) {
    return b.Fail(absl::StrCat("indices must be int, not ", Name(b.type(indices))));
  }
  const bool wraps = kind == Indices::kFromEitherEnd;
  if (kind != Indices::kClamped)
    CheckWithin(b, indices, wraps ? extent * -1 : 0, extent - 1, "an index");
  indices = b.Map(kToInt, {indices});
  return wraps ? WrapNegative(b, indices, extent) : indices;
}

// Brings indices into [0, extent), so that they can be combined into a flat one.
NodeId NormalizeIndices(GraphBuilder& b, NodeId indices, const Size& extent, Indices kind) {
  return ClampIndices(b, ResolveIndices(b, indices, extent, kind), extent);
}

// flat * extent + coordinate.
NodeId AppendCoordinate(GraphBuilder& b, NodeId flat, int64_t extent, NodeId coordinate) {
  return b.Map(kAdd, {b.Map(kMul, {flat, b.ValueOf(extent)}), coordinate});
}

// The flat index of each batch, shaped to broadcast against a tensor of `rank`.
NodeId BatchIndices(GraphBuilder& b, Shape batch, int rank) {
  const int64_t count = ElementCount(batch);
  batch.resize(rank, 1);
  return b.Reshape(Iota(b, count), batch);
}

bool CheckBatch(GraphBuilder& b, const Shape& data, const Shape& indices, int64_t batch_dims,
                int64_t most) {
  if (batch_dims < 0 || batch_dims > most || batch_dims > std::ssize(data) ||
      batch_dims > std::ssize(indices) ||
      Part(data, 0, batch_dims) != Part(indices, 0, batch_dims)) {
    b.Fail(absl::StrCat("data ", ToString(data), " and indices ", ToString(indices),
                        " do not share ", batch_dims, " batch axes"));
  }
  return b.ok();
}

bool CheckBlocks(GraphBuilder& b, const Shape& image, int64_t block) {
  if (image.size() != 4 || block < 1 || block > kMaxElements / block) {
    b.Fail(absl::StrCat("cannot move blocks of ", block, " in ", ToString(image)));
  }
  return b.ok();
}

}  // namespace

NodeId Squeeze(GraphBuilder& b, NodeId x, const Ints& axes) {
  const std::vector<bool> removed = AxisSet(b, axes, b.rank(x));
  for (const int64_t axis : axes) {
    if (!b.size(x, axis).is_constant()) x = b.WithSize(x, axis, b.Agree(b.size(x, axis), 1));
  }
  if (!b.ok()) return x;
  const Shape shape = b.shape(x);
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!removed[axis]) {
      result.push_back(shape[axis]);
    } else if (shape[axis] != 1) {
      return b.Fail(absl::StrCat("cannot squeeze axis ", axis, " of ", ToString(shape)));
    }
  }
  return b.Reshape(x, result);
}

NodeId SqueezeAll(GraphBuilder& b, NodeId x) {
  for (const Size& size : b.sizes(x)) {
    if (size.is_constant()) continue;
    b.FailRunIf(b.Map(kEqual, {b.ValueOf(size), b.ValueOf(1)}),
                "a length of 1 would change the rank");
  }
  Shape shape = b.shape(x);
  std::erase(shape, 1);
  return b.Reshape(x, shape);
}

NodeId Unsqueeze(GraphBuilder& b, NodeId x, const Ints& axes) {
  const Shape shape = b.shape(x);
  const std::vector<bool> inserted = AxisSet(b, axes, static_cast<int>(shape.size() + axes.size()));
  if (!b.ok()) return x;
  Shape result;
  auto next = shape.begin();
  for (const bool is_new : inserted) result.push_back(is_new ? 1 : *next++);
  return b.Reshape(x, result);
}

NodeId MoveAxis(GraphBuilder& b, NodeId x, int64_t from, int64_t to) {
  from = b.Axis(from, b.rank(x));
  to = b.Axis(to, b.rank(x));
  if (!b.ok()) return x;
  Ints permutation = AxisRange(0, b.rank(x));
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return b.Transpose(x, permutation);
}

NodeId SliceAxis(GraphBuilder& b, NodeId x, int64_t axis, const Size& start, const Size& count,
                 int64_t step) {
  const int index = b.Axis(axis, b.rank(x));
  const Size extent = b.size(x, index);
  if (const std::optional<Ints> known = AsConstants({start, count, extent})) {
    const auto [first, length] = std::pair<double, double>((*known)[0], (*known)[1]);
    const auto [low, high] = std::minmax({first, first + (length - 1) * static_cast<double>(step)});
    if (length > 0 && (low < 0 || high >= static_cast<double>(extent.constant()))) {
      return b.Fail(absl::StrCat(count.constant(), " elements from ", start.constant(), " by ",
                                 step, " do not lie inside axis ", index, " of ",
                                 ToString(b.shape(x))));
    }
    return Stretch(b, x, index, start, count, step);
  }
  const std::string message = "the slice does not lie inside the tensor";
  b.RequireAtMost(0, count, message);
  b.RequireAtMost(count, extent, message);
  const Size length = Clamp(count, 0, extent.max());
  const Size reach = (length - 1) * step;
  b.RequireAtMost(step > 0 ? 0 : reach * -1, start, message);
  b.RequireAtMost(start, extent - 1 - (step > 0 ? reach : 0), message);
  return Stretch(b, x, index, start, length, step);
}

NodeId SliceBetween(GraphBuilder& b, NodeId x, int64_t axis, const Size& start, const Size& stop,
                    int64_t step) {
  if (step == 0) return b.Fail("a step must not be 0");
  const Size distance = Clamp(step > 0 ? stop - start : start - stop, 0, b.extent(x, axis));
  const Size count = (distance + (std::abs(step) - 1)) / std::abs(step);
  return Stretch(b, x, b.Axis(axis, b.rank(x)), start, count, step);
}

std::vector<NodeId> Split(GraphBuilder& b, NodeId x, int64_t axis, const Sizes& sizes) {
  const Size total = std::reduce(sizes.begin(), sizes.end());
  if (ApplyExactly(ScalarOp::kEqual, total, b.size(x, axis)) == 0) {
    return {b.Fail(absl::StrCat("cannot split axis ", axis, " of ", ToString(b.shape(x)), " into ",
                                ToString(ShapeFor(sizes))))};
  }
  b.Agree(total, b.size(x, axis));
  std::vector<NodeId> parts;
  Size start;
  for (const Size& size : sizes) {
    parts.push_back(SliceAxis(b, x, axis, start, size));
    start = start + size;
  }
  return parts;
}

NodeId Take(GraphBuilder& b, NodeId x, int64_t axis, int64_t position) {
  return Squeeze(b, SliceAxis(b, x, axis, position, 1), {axis});
}

NodeId Stack(GraphBuilder& b, std::vector<NodeId> parts, int64_t axis) {
  for (NodeId& part : parts) part = Unsqueeze(b, part, {axis});
  return b.Concat(std::move(parts), axis);
}

NodeId ReverseSequences(GraphBuilder& b, NodeId x, NodeId lengths, int64_t time_axis,
                        int64_t batch_axis) {
  const int64_t steps = b.extent(x, time_axis);
  const int batch = b.Axis(batch_axis, b.rank(x));
  if (!b.ok()) return x;
  CheckWithin(b, lengths, 0, steps, "a length");
  Shape along_batch(b.rank(x), 1);
  along_batch[batch] = b.extent(x, batch);
  lengths = b.Reshape(b.Map(kToInt, {lengths}), along_batch);
  const NodeId time = Iota(b, steps, time_axis, b.rank(x));
  const NodeId mirrored = b.Map(kSub, {b.Map(kSub, {lengths, b.ValueOf(1)}), time});
  const NodeId sources = b.Map(kSelect, {b.Map(kLess, {time, lengths}), mirrored, time});
  return GatherElements(b, x, BroadcastTo(b, sources, b.shape(x)), time_axis, Indices::kClamped);
}

NodeId Reverse(GraphBuilder& b, NodeId x, const Ints& axes) {
  const Shape shape = b.shape(x);
  const std::vector<bool> reversed = AxisSet(b, axes, b.rank(x));
  if (b.IsBounded(x)) {
    for (const int64_t axis : axes) x = SliceBetween(b, x, axis, b.size(x, axis) - 1, -1, -1);
    return x;
  }
  Ints start;
  Ints step;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    start.push_back(reversed[axis] ? shape[axis] - 1 : 0);
    step.push_back(reversed[axis] ? -1 : 1);
  }
  return b.Slice(x, start, step, shape);
}

NodeId Pad(GraphBuilder& b, NodeId x, const Ints& before, const Ints& after, PadMode mode,
           double fill) {
  Shape shape = b.shape(x);
  if (before.size() != shape.size() || after.size() != shape.size() ||
      !AreWithin(Join(before, after), -kMaxElements, kMaxElements)) {
    return b.Fail(absl::StrCat("cannot pad ", ToString(shape), " by ", ToString(before), " and ",
                               ToString(after)));
  }
  Ints start;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    start.push_back(-before[axis]);
    shape[axis] += before[axis] + after[axis];
  }
  // A shape that is too large goes this way too, for the builder to refuse before any work.
  if (mode == PadMode::kConstant || !CheckShape(shape).ok() || ElementCount(shape) == 0) {
    return b.Slice(x, start, Ints(shape.size(), 1), shape, fill);
  }
  for (int axis = 0; b.ok() && axis < std::ssize(shape); ++axis) {
    const bool only_crops = before[axis] <= 0 && after[axis] <= 0;
    const Size count = b.size(x, axis) + before[axis] + after[axis];
    x = only_crops ? SliceAxis(b, x, axis, start[axis], count)
                   : PadAxisFromItself(b, x, axis, before[axis], count, mode);
  }
  return x;
}

NodeId PadAxisFromItself(GraphBuilder& b, NodeId x, int axis, const Size& before, const Size& count,
                         PadMode mode) {
  const Size extent = b.size(x, axis);
  b.RequireAtMost(1, extent, "an empty axis can only be padded with a constant");
  if (!b.ok()) return x;
  return b.Gather(x, PaddingSources(b, mode, before * -1, count, extent), axis);
}

NodeId PadWith(GraphBuilder& b, NodeId x, const Ints& before, const Ints& after, NodeId fill) {
  fill = b.Reshape(fill, {});
  if (const auto known = SoleValue(b.node(fill)); known && b.type(fill) == b.type(x)) {
    const double value = *known;
    if (b.type(x) != ValueType::kLong || std::abs(value) < 0x1p53) {
      return Pad(b, x, before, after, PadMode::kConstant, value);
    }
  }
  const NodeId all = b.WithSizes(b.Filled(1, ValueType::kBool, b.shape(x)), b.sizes(x));
  const NodeId inside = Pad(b, all, before, after);
  return b.Map(kSelect, {inside, Pad(b, x, before, after), fill});
}

NodeId BroadcastTo(GraphBuilder& b, NodeId x, const Shape& shape) {
  Shape source = b.shape(x);
  if (source.size() < shape.size()) source.insert(source.begin(), shape.size() - source.size(), 1);
  const auto stretches = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  if (!std::ranges::equal(source, shape, stretches)) {
    return b.Fail(absl::StrCat("cannot broadcast ", ToString(b.shape(x)), " to ", ToString(shape)));
  }
  Ints step;
  for (const int64_t extent : source) step.push_back(extent == 1 ? 0 : 1);
  return b.Slice(b.Reshape(x, source), Ints(shape.size(), 0), step, shape);
}

NodeId Tile(GraphBuilder& b, NodeId x, const Ints& repeats) {
  Shape shape = b.shape(x);
  if (repeats.size() != shape.size() || !AreWithin(repeats, 0, kMaxElements)) {
    return b.Fail(absl::StrCat("cannot tile ", ToString(shape), " by ", ToString(repeats)));
  }
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Shape copies = shape;
    shape[axis] *= repeats[axis];
    if (copies[axis] == 1 || repeats[axis] == 1) {
      x = BroadcastTo(b, x, shape);
    } else {
      copies.insert(copies.begin() + axis, repeats[axis]);
      x = b.Reshape(BroadcastTo(b, Unsqueeze(b, x, {axis}), copies), shape);
    }
  }
  return x;
}

NodeId WrapNegative(GraphBuilder& b, NodeId indices, const Size& extent) {
  return b.Map(kSelect, {b.Map(kLess, {indices, b.ValueOf(0)}),
                         b.Map(kAdd, {indices, b.ValueOf(extent)}), indices});
}

void CheckWithin(GraphBuilder& b, NodeId x, const Size& low, const Size& high,
                 const std::string& what) {
  const NodeId is_outside =
      b.Map(kOr, {b.Map(kLess, {x, b.ValueOf(low)}), b.Map(kLess, {b.ValueOf(high), x})});
  b.FailRunIf(is_outside, AsConstants({low, high})
                              ? absl::StrCat(what, " is outside the range from ", low.constant(),
                                             " to ", high.constant())
                              : what + " is outside its axis");
}

NodeId Gather(GraphBuilder& b, NodeId data, NodeId indices, int64_t axis, Indices kind,
              int64_t batch_dims) {
  const int index = b.Axis(axis, b.rank(data));
  if (batch_dims == 0) {
    return b.Gather(data, ResolveIndices(b, indices, b.size(data, index), kind), index);
  }
  if (b.IsBounded(data) || b.IsBounded(indices)) return b.RefuseUnknown("the shape of a batch");
  const int64_t extent = b.extent(data, index);

  const Shape shape = b.shape(data);
  const Shape index_shape = b.shape(indices);
  if (batch_dims < 0) batch_dims += std::ssize(index_shape);
  if (!CheckBatch(b, shape, index_shape, batch_dims, index)) return data;
  // Each position before the axis is one block of rows, and picks from its own block.
  const Shape outer = Part(shape, 0, index);
  const Shape inner = Part(shape, index + 1, std::ssize(shape));
  const Shape picks = Part(index_shape, batch_dims, std::ssize(index_shape));
  const Shape blocks = {ElementCount(Part(outer, 0, batch_dims)),
                        ElementCount(Part(outer, batch_dims, index))};
  const NodeId own = b.Reshape(indices, {blocks[0], 1, ElementCount(picks)});
  const NodeId first_rows = BatchIndices(b, blocks, 3);
  const NodeId flat =
      AppendCoordinate(b, first_rows, extent, NormalizeIndices(b, own, extent, kind));
  const NodeId rows = b.Reshape(data, {ElementCount(outer) * extent, ElementCount(inner)});
  return b.Reshape(b.Gather(rows, flat, 0), Join(Join(outer, picks), inner));
}

NodeId GatherElements(GraphBuilder& b, NodeId data, NodeId indices, int64_t axis, Indices kind) {
  const Shape shape = b.shape(data);
  const Shape index_shape = b.shape(indices);
  const int rank = b.rank(data);
  const int index = b.Axis(axis, rank);
  // The part of the flat index that does not depend on the indices' values is summed first.
  NodeId others = b.ValueOf(0);
  for (int i = 0; b.ok() && i < rank; ++i) {
    if (b.rank(indices) != rank || (i != index && b.size(indices, i).min() > shape[i])) {
      return b.Fail(absl::StrCat("indices ", ToString(index_shape), " do not suit the data ",
                                 ToString(shape)));
    }
    const Size count = i == index ? 1 : b.size(indices, i);
    if (i != index) b.RequireAtMost(count, b.size(data, i), "the indices do not suit the data");
    others = AppendCoordinate(b, others, shape[i], Iota(b, count, i, rank));
  }
  if (!b.ok()) return data;
  const int64_t stride = ElementCount(Part(shape, index + 1, rank));
  const NodeId flat =
      AppendCoordinate(b, NormalizeIndices(b, indices, b.size(data, index), kind), stride, others);
  return b.Gather(b.Reshape(b.AtBounds(data), {ElementCount(shape)}), flat, 0);
}

NodeId GatherNd(GraphBuilder& b, NodeId data, NodeId indices, Indices kind, int64_t batch_dims) {
  const Shape shape = b.shape(data);
  const int64_t coordinates = b.extent(indices, -1);
  const int outer_rank = b.rank(indices) - 1;
  if (!CheckBatch(b, shape, b.shape(indices), batch_dims, outer_rank)) return data;
  const int64_t indexed = batch_dims + coordinates;
  if (indexed > std::ssize(shape)) {
    return b.Fail(absl::StrCat(coordinates, " coordinates are too many for ", ToString(shape)));
  }
  const Sizes sizes = b.sizes(data);
  Sizes result = b.sizes(indices);
  if (!result.back().is_constant() || !AsConstants({sizes.begin(), sizes.begin() + batch_dims})) {
    return b.RefuseUnknown("the batch and the number of coordinates");
  }
  result.pop_back();
  NodeId flat = BatchIndices(b, Part(shape, 0, batch_dims), outer_rank);
  for (int64_t i = batch_dims; i < indexed; ++i) {
    const NodeId coordinate = Take(b, indices, -1, i - batch_dims);
    flat = AppendCoordinate(b, flat, shape[i], NormalizeIndices(b, coordinate, sizes[i], kind));
  }
  flat = BroadcastTo(b, b.AtBounds(flat), ShapeFor(result));
  const Shape rows =
      Join({ElementCount(Part(shape, 0, indexed))}, Part(shape, indexed, std::ssize(shape)));
  result.insert(result.end(), sizes.begin() + indexed, sizes.end());
  return b.WithSizes(b.Gather(b.Reshape(b.AtBounds(data), rows), flat, 0), result);
}

NodeId Overwrite(GraphBuilder& b, NodeId x, NodeId update, int64_t axis, NodeId sources) {
  const int64_t count = b.extent(update, axis);
  if (count == 0) return x;
  const NodeId is_updated = b.Map(kEqual, {sources, ClampIndices(b, sources, count)});
  const NodeId spread =
      GatherElements(b, update, BroadcastTo(b, sources, b.shape(x)), axis, Indices::kClamped);
  return b.Map(kSelect, {is_updated, spread, x});
}

NodeId DepthToSpace(GraphBuilder& b, NodeId x, int64_t block, DepthOrder order) {
  const Shape s = b.shape(x);
  if (!CheckBlocks(b, s, block)) return x;
  if (s[3] % (block * block) != 0) {
    return b.Fail(absl::StrCat(s[3], " channels do not divide into blocks of ", block, "x", block));
  }
  const int64_t channels = s[3] / (block * block);
  const NodeId spread = order == DepthOrder::kBlockMajor
                            ? b.Transpose(b.Reshape(x, {s[0], s[1], s[2], block, block, channels}),
                                          {0, 1, 3, 2, 4, 5})
                            : b.Transpose(b.Reshape(x, {s[0], s[1], s[2], channels, block, block}),
                                          {0, 1, 4, 2, 5, 3});
  return b.Reshape(spread, {s[0], s[1] * block, s[2] * block, channels});
}

NodeId SpaceToDepth(GraphBuilder& b, NodeId x, int64_t block) {
  const Shape s = b.shape(x);
  if (!CheckBlocks(b, s, block)) return x;
  if (s[1] % block != 0 || s[2] % block != 0) {
    return b.Fail(
        absl::StrCat("an image of ", s[1], "x", s[2], " does not divide into blocks of ", block));
  }
  const int64_t height = s[1] / block;
  const int64_t width = s[2] / block;
  const NodeId split = b.Reshape(x, {s[0], height, block, width, block, s[3]});
  return b.Reshape(b.Transpose(split, {0, 1, 3, 2, 4, 5}),
                   {s[0], height, width, block * block * s[3]});
}

}  // namespace kiln
