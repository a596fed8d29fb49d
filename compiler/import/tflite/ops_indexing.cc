// Operators that pick elements by position.

#include <algorithm>
#include <bit>

#include "compiler/graph/limits.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/recurrence.h"
#include "compiler/lowering/shapes.h"

namespace kiln::tflite {
namespace {

// A size of -1 reaches to the end.
Outputs SliceBySizes(GraphBuilder& b, const Operator& op) {
  NodeId x = op.Input(0);
  const int rank = b.rank(x);
  const Sizes starts = op.SizesOf(1, "the start", rank);
  const Sizes sizes = op.SizesOf(2, "the sizes", rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Size reaches_end = b.Compute(ScalarOp::kEqual, sizes[axis], -1);
    const Size rest = b.size(x, axis) - Clamp(starts[axis], 0, kMaxElements);
    const Size size = sizes[axis] + b.Compute(ScalarOp::kMul, reaches_end, rest + 1);
    x = SliceAxis(b, x, axis, starts[axis], size);
  }
  return {x};
}

// start:stop:step of one axis, as in Python. An open end is the axis's own.
struct Stride {
  Size start;
  Size stop;
  int64_t step = 1;
  bool open_start = false;
  bool open_stop = false;
  // `stop` counts from the start.
  bool stop_is_offset = false;
};

NodeId SliceAsPython(GraphBuilder& b, NodeId x, int axis, const Stride& stride) {
  if (stride.step == 0) return b.Fail("a stride is 0");
  const Size size = b.size(x, axis);
  const bool forwards = stride.step > 0;
  const Size low = forwards ? 0 : -1;
  const Size high = low + size;
  Size start = forwards ? low : high;
  Size stop = forwards ? high : low;
  if (!stride.open_start) start = ResolvePosition(b, stride.start, size, low, high);
  if (!stride.open_stop) {
    stop = ResolvePosition(b, stride.stop + (stride.stop_is_offset ? start : 0), size, low, high);
  }
  return SliceBetween(b, x, axis, start, stop, stride.step);
}

// NumPy's basic indexing. The masks say, bit by bit, what kind of index each entry is.
Outputs StridedSlice(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::StridedSliceOptions>();
  const Sizes starts = b.SizesOf(op.StoredInput(1), "the start");
  const auto entries = static_cast<int>(std::min<int64_t>(std::ssize(starts), 2 * kMaxRank));
  const Sizes stops = op.SizesOf(2, "the end", entries);
  const Ints steps = op.ConstantInts(3, "the strides", entries);
  const uint32_t unindexed = options.ellipsis_mask() | options.new_axis_mask();
  const int indexed = entries - std::popcount(unindexed & ((1U << entries) - 1));

  NodeId x = op.Input(0);
  const int skipped = std::max(b.rank(x) - indexed, 0);
  int axis = 0;
  for (int i = 0; i < entries; ++i) {
    const auto is_set = [&](int32_t mask) { return ((mask >> i) & 1) != 0; };
    if (is_set(options.ellipsis_mask())) {
      axis += skipped;
    } else if (is_set(options.new_axis_mask())) {
      x = Unsqueeze(b, x, {axis++});
    } else if (is_set(options.shrink_axis_mask())) {
      const Size size = b.size(x, axis);
      const Size index = is_set(options.begin_mask()) ? 0 : starts[i];
      // One that lies outside stays outside, for the slice to refuse.
      x = Squeeze(b, SliceAxis(b, x, axis, ResolvePosition(b, index, size, -1, size), 1), {axis});
    } else {
      const Stride stride = {starts[i],
                             stops[i],
                             steps[i],
                             is_set(options.begin_mask()),
                             is_set(options.end_mask()),
                             options.end_is_offset()};
      x = SliceAsPython(b, x, axis++, stride);
    }
  }
  return {x};
}

// The start is clamped so that the whole update fits.
Outputs DynamicUpdateSlice(GraphBuilder& b, const Operator& op) {
  const NodeId x = op.Input(0);
  NodeId update = op.Input(1);
  const int rank = b.rank(x);
  RequireRank(b, update, rank, "the update");
  if (b.PastOf(x) != nullptr && b.ok()) {
    const Shape whole = b.shape(x);
    const auto axis = std::ranges::mismatch(whole, b.shape(update)).in1 - whole.begin();
    Shape filled = b.shape(update);
    if (axis < rank) filled[axis] = whole[axis];
    if (axis == rank || filled != whole) {
      return {b.Fail("a cache takes rows along one axis", absl::StatusCode::kUnimplemented)};
    }
    const NodeId start = Take(b, op.StoredInput(2), 0, axis);
    return {WriteIntoPast(b, x, update, start, static_cast<int>(axis))};
  }
  // This is how a loop keeps a result of each pass.
  if (b.is_in_loop() && IsRowOf(b, update, x) && b.extent(x, 0) > 0) {
    const auto last = static_cast<double>(b.extent(x, 0) - 1);
    return {ReplaceRow(b, x, Clamp(b, Take(b, op.StoredInput(2), 0, 0), 0, last), update)};
  }
  NodeId inside = b.Scalar(1, ValueType::kBool);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t extent = b.extent(x, axis);
    const int64_t size = b.extent(update, axis);
    if (size > extent) return {b.Fail("the update is larger than the tensor")};
    if (size == 0) return {x};
    if (size == extent) continue;
    const NodeId asked = Take(b, op.StoredInput(2), 0, axis);
    const NodeId start =
        Cast(b, Clamp(b, asked, 0, static_cast<double>(extent - size)), ValueType::kInt);
    const NodeId source = Sub(b, Iota(b, extent, axis, rank), start);
    const NodeId clamped = Clamp(b, source, 0, static_cast<double>(size - 1));
    inside = And(b, inside, Equal(b, source, clamped));
    update = b.Gather(update, b.Reshape(clamped, {extent}), axis);
  }
  return {Select(b, inside, update, x)};
}

Outputs GatherAlongAxis(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::GatherOptions>();
  return {Gather(b, op.Input(0), op.StoredInput(1), options.axis(), Indices::kFromStart,
                 options.batch_dims())};
}

Outputs GatherByCoordinates(GraphBuilder& b, const Operator& op) {
  return {GatherNd(b, op.Input(0), op.StoredInput(1), Indices::kFromStart)};
}

Outputs EmbeddingLookup(GraphBuilder& b, const Operator& op) {
  return {Gather(b, op.Input(1), op.StoredInput(0), 0, Indices::kFromStart)};
}

Outputs MarkIndices(GraphBuilder& b, const Operator& op) {
  const int64_t depth = op.ConstantInts(1, "the depth", 1)[0];
  const NodeId on = b.Reshape(op.Input(2), {});
  const NodeId off = b.Reshape(op.Input(3), {});
  return {OneHot(b, op.StoredInput(0), depth, op.Options<fb::OneHotOptions>().axis(), on, off)};
}

Outputs ReverseRows(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::ReverseSequenceOptions>();
  return {ReverseSequences(b, op.Input(0), op.StoredInput(1), options.time_axis(),
                           options.batch_axis())};
}

// Matrices of this size, with the rows of `diagonals` on their diagonals and `rest` elsewhere.
NodeId WithDiagonals(GraphBuilder& b, NodeId diagonals, int64_t rows, int64_t columns,
                     Operand rest) {
  Shape shape = b.shape(diagonals);
  if (b.extent(diagonals, -1) != std::min(rows, columns) || !b.ok()) {
    return b.Fail("the diagonals do not suit the matrices");
  }
  shape.back() = columns;
  const NodeId padded = b.Slice(diagonals, Ints(shape.size(), 0), Ints(shape.size(), 1), shape);
  const NodeId is_diagonal = b.Map(ScalarOp::kEqual, {Iota(b, rows, 0, 2), Iota(b, columns)});
  return Select(b, is_diagonal, Unsqueeze(b, padded, {-2}), rest);
}

Outputs MatrixDiag(GraphBuilder& b, const Operator& op) {
  const int64_t size = b.extent(op.Input(0), -1);
  return {WithDiagonals(b, op.Input(0), size, size, op.zero())};
}

Outputs MatrixSetDiag(GraphBuilder& b, const Operator& op) {
  const NodeId x = op.Input(0);
  return {WithDiagonals(b, op.Input(1), b.extent(x, -2), b.extent(x, -1), x)};
}

// How many of the sorted boundaries are not above each value, by binary search.
Outputs Bucketize(GraphBuilder& b, const Operator& op) {
  const auto* list = op.Options<fb::BucketizeOptions>().boundaries();
  std::vector<float> sorted;
  if (list != nullptr) sorted.assign(list->begin(), list->end());
  if (!std::ranges::is_sorted(sorted)) return {b.Fail("the boundaries must be sorted")};
  const NodeId boundaries = b.Floats(sorted, {std::ssize(sorted)});
  const NodeId x = Cast(b, op.Input(0), ValueType::kFloat);
  NodeId count = b.Filled(0, ValueType::kInt, b.shape(x));
  for (size_t step = std::bit_floor(sorted.size()); step > 0; step /= 2) {
    const NodeId more =
        Min(b, Add(b, count, static_cast<double>(step)), static_cast<double>(sorted.size()));
    const NodeId is_below = Less(b, x, b.Gather(boundaries, Sub(b, more, 1), 0));
    count = Select(b, is_below, count, more);
  }
  return {count};
}

constexpr OperatorRule kIndexingRules[] = {
    {"BUCKETIZE", Bucketize},
    {"DYNAMIC_UPDATE_SLICE", DynamicUpdateSlice, Results::kMoved},
    {"EMBEDDING_LOOKUP", EmbeddingLookup, Results::kMoved},
    {"GATHER", GatherAlongAxis, Results::kMoved, ComplexUse::kMoves},
    {"GATHER_ND", GatherByCoordinates, Results::kMoved},
    {"MATRIX_DIAG", MatrixDiag, Results::kMoved},
    {"MATRIX_SET_DIAG", MatrixSetDiag, Results::kMoved},
    {"ONE_HOT", MarkIndices, Results::kMoved},
    {"REVERSE_SEQUENCE", ReverseRows, Results::kMoved},
    {"SLICE", SliceBySizes, Results::kMoved, ComplexUse::kMoves},
    {"STRIDED_SLICE", StridedSlice, Results::kMoved, ComplexUse::kMoves},
};

}  // namespace

std::span<const OperatorRule> IndexingRules() { return kIndexingRules; }

}  // namespace kiln::tflite
