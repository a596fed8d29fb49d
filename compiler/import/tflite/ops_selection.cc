// Operators that rank elements, keep some of them, or place them by index.

#include <limits>

#include "compiler/graph/limits.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/scatter.h"
#include "compiler/lowering/shapes.h"
#include "compiler/lowering/sorting.h"

namespace kiln::tflite {
namespace {

using enum ScalarOp;

Outputs LargestValues(GraphBuilder& b, const Operator& op) {
  const Ranked top = TopK(b, op.Input(0), -1, op.SizesOf(1, "k", 1)[0], SortDirection::kDescending);
  return {top.values, top.positions};
}

Outputs Where(GraphBuilder& b, const Operator& op) {
  return {NonZeroCoordinates(b, op.StoredInput(0))};
}

Outputs Unique(GraphBuilder& b, const Operator& op) {
  if (!RequireRank(b, op.Input(0), 1, "the input")) return {};
  const UniqueRows unique = FindUniqueRows(b, Unsqueeze(b, op.Input(0), {1}), /*sorts=*/false);
  return {b.Gather(op.Input(0), unique.firsts, 0), unique.inverse};
}

// `updates` has an item for each of the `targets`. The result has one for each of `rows`.
NodeId CombineItems(GraphBuilder& b, ScalarOp op, NodeId targets, NodeId updates, const Sizes& rows,
                    double none) {
  Sizes given = b.sizes(targets);
  const Sizes own = b.sizes(updates);
  if (own.size() < given.size()) return b.Fail("the updates have fewer axes than the indices");
  const Sizes item(own.begin() + std::ssize(given), own.end());
  given.insert(given.end(), item.begin(), item.end());
  Sizes sizes = rows;
  sizes.insert(sizes.end(), item.begin(), item.end());

  const NodeId flat = FlattenTargets(b, targets);
  const bool are_bools = b.type(updates) == ValueType::kBool;
  if (are_bools) updates = Cast(b, updates, ValueType::kInt);
  const NodeId matrix = b.Reshape(b.AtBounds(ReshapeToSizes(b, updates, given)),
                                  {b.extent(flat, 0), ElementCount(ShapeFor(item))});
  const NodeId totals = CombineByTarget(b, op, flat, matrix, ElementCount(ShapeFor(rows)), none);
  const NodeId result = b.WithSizes(b.Reshape(totals, ShapeFor(sizes)), sizes);
  return are_bools ? Cast(b, result, ValueType::kBool) : result;
}

// Updates of one place add up.
Outputs ScatterByCoordinates(GraphBuilder& b, const Operator& op) {
  const NodeId indices = op.StoredInput(0);
  const Sizes shape = ReadShape(b, op.StoredInput(2), "the shape");
  const int64_t coordinates = b.extent(indices, -1);
  if (!CheckShape(ShapeFor(shape)).ok() || coordinates > std::ssize(shape) || !b.ok()) {
    return {b.Fail("the indices do not suit the shape")};
  }
  const Sizes rows(shape.begin(), shape.begin() + coordinates);
  const NodeId targets = GatherNd(b, FlatPositions(b, rows), indices, Indices::kFromStart);
  return {ReshapeToSizes(b, CombineItems(b, kAdd, targets, op.Input(1), rows, 0), shape)};
}

// The segments' numbers start at 0 and skip none, so the last says how many there are.
Outputs SegmentSum(GraphBuilder& b, const Operator& op) {
  const NodeId ids = op.StoredInput(1);
  if (!RequireRank(b, ids, 1, "the segments")) return {};
  const int64_t count = b.extent(ids, 0);
  CheckWithin(b, ids, 0, count - 1, "a segment");
  const Sizes last = b.SizesOf(b.Reduce(kMax, ids, {0}), "the segments");
  if (!b.ok()) return {};
  return {CombineItems(b, kAdd, ids, op.Input(0), {Clamp(last[0], -1, count - 1) + 1}, 0)};
}

// A negative segment drops its item. An empty segment has the finite identity.
template <ScalarOp kOp>
Outputs CombineSegments(GraphBuilder& b, const Operator& op) {
  const NodeId ids = op.StoredInput(1);
  const Sizes count = ReadShape(b, b.Reshape(op.StoredInput(2), {1}), "the number of segments");
  if (!b.ok()) return {};
  b.FailRunIf(GreaterEqual(b, ids, b.ValueOf(count[0])), "a segment is past their number");
  constexpr double kLargest = std::numeric_limits<float>::max();
  const double none = std::clamp(Identity(kOp, b.type(op.Input(0))), -kLargest, kLargest);
  return {CombineItems(b, kOp, ids, op.Input(0), count, none)};
}

constexpr OperatorRule kSelectionRules[] = {
    {"SCATTER_ND", ScatterByCoordinates},
    {"SEGMENT_SUM", SegmentSum},
    {"TOPK_V2", LargestValues, Results::kMoved},
    {"UNIQUE", Unique, Results::kMoved},
    {"UNSORTED_SEGMENT_MAX", CombineSegments<kMax>},
    {"UNSORTED_SEGMENT_MIN", CombineSegments<kMin>},
    {"UNSORTED_SEGMENT_PROD", CombineSegments<kMul>},
    {"UNSORTED_SEGMENT_SUM", CombineSegments<kAdd>},
    {"WHERE", Where},
};

}  // namespace

std::span<const OperatorRule> SelectionRules() { return kSelectionRules; }

}  // namespace kiln::tflite
