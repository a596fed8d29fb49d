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

NodeId Int(GraphBuilder& b, int64_t value) { return b.Integers({value}, {}); }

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

NodeId ClampIndices(GraphBuilder& b, NodeId indices, int64_t extent) {
  return b.Map(kMin, {b.Map(kMax, {indices, Int(b, 0)}), Int(b, extent - 1)});
}

// The element of an axis that each of `count` positions from `first` shows, inside it or outside.
// Computed in the graph, where a short list folds and a long one takes no memory.
NodeId PaddingSources(GraphBuilder& b, PadMode mode, int64_t first, int64_t count, int64_t extent) {
  const auto positions_from = [&](int64_t start) {
    return b.Map(kAdd, {Iota(b, count), Int(b, start)});
  };
  const auto within = [&](int64_t period) {
    return b.Map(kRem, {positions_from((first % period + period) % period), Int(b, period)});
  };
  if (mode == PadMode::kEdge || extent == 1) return ClampIndices(b, positions_from(first), extent);
  if (mode == PadMode::kWrap) return within(extent);
  const int64_t mirror = mode == PadMode::kReflect ? 2 * extent - 2 : 2 * extent - 1;
  const NodeId folded = within(mode == PadMode::kReflect ? mirror : mirror + 1);
  return b.Map(kMin, {folded, b.Map(kSub, {Int(b, mirror), folded})});
}

NodeId PadAxisFromItself(GraphBuilder& b, NodeId x, int axis, int64_t before, int64_t count,
                         PadMode mode) {
  const int64_t extent = b.extent(x, axis);
  if (extent == 0) return b.Fail("an empty axis can only be padded with a constant");
  return b.Gather(x, PaddingSources(b, mode, -before, count, extent), axis);
}

// Ints, which lie in [0, extent) unless they are clamped or the run fails.
NodeId ResolveIndices(GraphBuilder& b, NodeId indices, int64_t extent, Indices kind) {
  if (!IsInteger(b.type(indices))) {
    return b.Fail(absl::StrCat("indices must be int, not ", Name(b.type(indices))));
  }
  const bool wraps = kind == Indices::kFromEitherEnd;
  if (kind != Indices::kClamped)
    CheckWithin(b, indices, wraps ? -extent : 0, extent - 1, "an index");
  indices = b.Map(kToInt, {indices});
  return wraps ? WrapNegative(b, indices, extent) : indices;
}

// Brings indices into [0, extent), so that they can be combined into a flat one.
NodeId NormalizeIndices(GraphBuilder& b, NodeId indices, int64_t extent, Indices kind) {
  return ClampIndices(b, ResolveIndices(b, indices, extent, kind), extent);
}

// flat * extent + coordinate.
NodeId AppendCoordinate(GraphBuilder& b, NodeId flat, int64_t extent, NodeId coordinate) {
  return b.Map(kAdd, {b.Map(kMul, {flat, Int(b, extent)}), coordinate});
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
  const Shape shape = b.shape(x);
  const std::vector<bool> removed = AxisSet(b, axes, b.rank(x));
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
  Ints permutation(b.rank(x));
  std::iota(permutation.begin(), permutation.end(), 0);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return b.Transpose(x, permutation);
}

NodeId SliceAxis(GraphBuilder& b, NodeId x, int64_t axis, int64_t start, int64_t count,
                 int64_t step) {
  const int index = b.Axis(axis, b.rank(x));
  if (!b.ok()) return x;
  Shape shape = b.shape(x);
  const double last =
      static_cast<double>(start) + (static_cast<double>(count) - 1) * static_cast<double>(step);
  if (count > 0 && (start < 0 || start >= shape[index] || last < 0 ||
                    last >= static_cast<double>(shape[index]))) {
    return b.Fail(absl::StrCat(count, " elements from ", start, " by ", step,
                               " do not lie inside axis ", index, " of ", ToString(shape)));
  }
  Ints starts(shape.size(), 0);
  Ints steps(shape.size(), 1);
  starts[index] = start;
  steps[index] = step;
  shape[index] = count;
  return b.Slice(x, starts, steps, shape);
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
  const NodeId mirrored = b.Map(kSub, {b.Map(kSub, {lengths, Int(b, 1)}), time});
  const NodeId sources = b.Map(kSelect, {b.Map(kLess, {time, lengths}), mirrored, time});
  return GatherElements(b, x, BroadcastTo(b, sources, b.shape(x)), time_axis, Indices::kClamped);
}

NodeId Reverse(GraphBuilder& b, NodeId x, const Ints& axes) {
  const Shape shape = b.shape(x);
  const std::vector<bool> reversed = AxisSet(b, axes, b.rank(x));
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
    x = only_crops ? SliceAxis(b, x, axis, start[axis], shape[axis])
                   : PadAxisFromItself(b, x, axis, before[axis], shape[axis], mode);
  }
  return x;
}

NodeId PadWith(GraphBuilder& b, NodeId x, const Ints& before, const Ints& after, NodeId fill) {
  fill = b.Reshape(fill, {});
  if (const auto known = SoleValue(b.node(fill)); known && b.type(fill) == b.type(x)) {
    const double value = *known;
    if (b.type(x) != ValueType::kLong || std::abs(value) < 0x1p53) {
      return Pad(b, x, before, after, PadMode::kConstant, value);
    }
  }
  const NodeId inside = Pad(b, b.Filled(1, ValueType::kBool, b.shape(x)), before, after);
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

NodeId Iota(GraphBuilder& b, int64_t count, int64_t axis, int rank) {
  const int index = b.Axis(axis, rank);
  if (const absl::Status size = CheckShape({count}); !size.ok() || !b.ok()) {
    return b.Fail(std::string(size.message()), size.code());
  }
  Shape shape(rank, 1);
  shape[index] = count;
  // A long one is computed from two short ones, so that a small model cannot ask for gigabytes.
  constexpr int64_t kLongestStored = int64_t{1} << 20;
  if (count > kLongestStored) {
    const NodeId rows = Iota(b, (count - 1) / kLongestStored + 1, 0, 2);
    const NodeId grid = AppendCoordinate(b, rows, kLongestStored, Iota(b, kLongestStored));
    return b.Reshape(SliceAxis(b, b.Reshape(grid, {-1}), 0, 0, count), shape);
  }
  Tensor values = Tensor::Zeros(DataType::kInt32, shape);
  std::iota(values.As<int32_t>().begin(), values.As<int32_t>().end(), 0);
  return b.Constant(std::move(values));
}

NodeId WrapNegative(GraphBuilder& b, NodeId indices, int64_t extent) {
  return b.Map(kSelect, {b.Map(kLess, {indices, Int(b, 0)}), b.Map(kAdd, {indices, Int(b, extent)}),
                         indices});
}

void CheckWithin(GraphBuilder& b, NodeId x, int64_t low, int64_t high, const std::string& what) {
  const NodeId is_outside =
      b.Map(kOr, {b.Map(kLess, {x, Int(b, low)}), b.Map(kLess, {Int(b, high), x})});
  b.FailRunIf(is_outside, absl::StrCat(what, " is outside the range from ", low, " to ", high));
}

NodeId Gather(GraphBuilder& b, NodeId data, NodeId indices, int64_t axis, Indices kind,
              int64_t batch_dims) {
  const int index = b.Axis(axis, b.rank(data));
  const int64_t extent = b.extent(data, index);
  if (batch_dims == 0) return b.Gather(data, ResolveIndices(b, indices, extent, kind), index);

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
  NodeId others = Int(b, 0);
  for (int i = 0; b.ok() && i < rank; ++i) {
    if (b.rank(indices) != rank || (i != index && index_shape[i] > shape[i])) {
      return b.Fail(absl::StrCat("indices ", ToString(index_shape), " do not suit the data ",
                                 ToString(shape)));
    }
    others =
        AppendCoordinate(b, others, shape[i], Iota(b, i == index ? 1 : index_shape[i], i, rank));
  }
  if (!b.ok()) return data;
  const int64_t stride = ElementCount(Part(shape, index + 1, rank));
  const NodeId flat =
      AppendCoordinate(b, NormalizeIndices(b, indices, shape[index], kind), stride, others);
  return b.Gather(b.Reshape(data, {ElementCount(shape)}), flat, 0);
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
  NodeId flat = BatchIndices(b, Part(shape, 0, batch_dims), outer_rank);
  for (int64_t i = 0; i < coordinates; ++i) {
    const int64_t extent = shape[batch_dims + i];
    const NodeId coordinate = Take(b, indices, -1, i);
    flat = AppendCoordinate(b, flat, extent, NormalizeIndices(b, coordinate, extent, kind));
  }
  flat = BroadcastTo(b, flat, Part(b.shape(indices), 0, outer_rank));
  const Shape rows =
      Join({ElementCount(Part(shape, 0, indexed))}, Part(shape, indexed, std::ssize(shape)));
  return b.Gather(b.Reshape(data, rows), flat, 0);
}

NodeId Overwrite(GraphBuilder& b, NodeId x, NodeId update, int64_t axis, NodeId sources) {
  const int64_t count = b.extent(update, axis);
  if (count == 0) return x;
  const NodeId is_updated = b.Map(kEqual, {sources, ClampIndices(b, sources, count)});
  const NodeId spread =
      GatherElements(b, update, BroadcastTo(b, sources, b.shape(x)), axis, Indices::kClamped);
  return b.Map(kSelect, {is_updated, spread, x});
}

NodeId LastWriters(GraphBuilder& b, NodeId targets, int64_t rows) {
  if (b.ConstantValue(targets) == nullptr) {
    const int64_t count = b.extent(targets, 0);
    if (rows * count > kMaxElements) {
      return b.Fail(absl::StrCat("placing ", count, " values among ", rows,
                                 " by indices computed at run time takes more than ", kMaxElements,
                                 " comparisons"),
                    absl::StatusCode::kResourceExhausted);
    }
    const NodeId hits = b.Map(kEqual, {targets, Iota(b, rows, 0, 2)});
    const NodeId writers = b.Map(kSelect, {hits, Iota(b, count), Int(b, -1)});
    return b.Reshape(b.Reduce(kMax, writers, {1}), {rows});
  }
  const Ints known = b.ConstantInts(ClampIndices(b, targets, rows), "the indices");
  Tensor writers = Tensor::Zeros(DataType::kInt32, {rows});
  std::ranges::fill(writers.As<int32_t>(), -1);
  for (int32_t i = 0; i < std::ssize(known); ++i) writers.As<int32_t>()[known[i]] = i;
  return b.Constant(std::move(writers));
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
