#include "compiler/lowering/scatter.h"

#include <algorithm>

#include "compiler/graph/limits.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/sorting.h"

namespace kiln {
namespace {

struct SortedTargets {
  NodeId order;
  NodeId targets;
  // For each row, its last place in `targets`, or a negative number.
  NodeId lasts;
};

SortedTargets SortTargets(GraphBuilder& b, NodeId targets, int64_t rows) {
  const NodeId order = SortOrder(b, targets, b.extent(targets, 0));
  const NodeId sorted = b.Gather(targets, order, 0);
  return {order, sorted, b.Search(sorted, Iota(b, rows), /*is_exact=*/true)};
}

}  // namespace

NodeId LastWriters(GraphBuilder& b, NodeId targets, int64_t rows) {
  if (b.ConstantValue(targets) == nullptr) {
    const SortedTargets sorted = SortTargets(b, targets, rows);
    const NodeId is_unnamed = Less(b, sorted.lasts, 0);
    return Select(b, is_unnamed, -1, b.Gather(sorted.order, sorted.lasts, 0));
  }
  // A sort of many constants would not be folded.
  const Ints known = b.ConstantInts(targets, "the indices");
  Tensor writers = Tensor::Zeros(DataType::kInt32, {rows});
  std::ranges::fill(writers.As<int32_t>(), -1);
  for (int32_t i = 0; i < std::ssize(known); ++i) {
    if (known[i] >= 0 && known[i] < rows) writers.As<int32_t>()[known[i]] = i;
  }
  return b.Constant(std::move(writers));
}

// In sorted order, each update takes in those before it that have its target: first its neighbours,
// and then the totals of ever longer stretches.
NodeId CombineByTarget(GraphBuilder& b, ScalarOp op, NodeId targets, NodeId updates, int64_t rows,
                       double none) {
  constexpr int64_t kMostTaps = 16;
  const int64_t count = b.extent(targets, 0);
  const int64_t elements = ElementCount(b.shape(updates));
  if (elements == 0) return b.Filled(none, b.type(updates), {rows, b.extent(updates, 1)});
  const SortedTargets sorted = SortTargets(b, targets, rows);
  NodeId totals = b.Gather(updates, sorted.order, 0);
  const int64_t most_taps = std::clamp<int64_t>(kMaxElements / elements, 2, kMostTaps);
  for (int64_t stretch = 1; stretch < count && b.ok(); stretch *= most_taps) {
    const NodeId taps = Iota(b, std::min(most_taps, DivideUp(count, stretch)));
    const NodeId distances = Mul(b, taps, static_cast<double>(stretch));
    const NodeId earlier = Sub(b, Iota(b, count, 0, 2), distances);
    const NodeId others = b.Gather(sorted.targets, earlier, 0);
    const NodeId is_same = Equal(b, others, Unsqueeze(b, sorted.targets, {1}));
    const NodeId counts = Unsqueeze(b, And(b, is_same, GreaterEqual(b, earlier, 0)), {2});
    const NodeId terms =
        Select(b, counts, b.Gather(totals, earlier, 0), Identity(op, b.type(updates)));
    totals = Squeeze(b, b.Reduce(op, terms, {1}), {1});
  }
  const NodeId is_unnamed = Unsqueeze(b, Less(b, sorted.lasts, 0), {1});
  return Select(b, is_unnamed, none, b.Gather(totals, sorted.lasts, 0));
}

NodeId FlatPositions(GraphBuilder& b, const Sizes& sizes) {
  const Shape shape = ShapeFor(sizes);
  return b.WithSizes(b.Reshape(Iota(b, ElementCount(shape)), shape), sizes);
}

NodeId FlattenTargets(GraphBuilder& b, NodeId targets) {
  const Ints axes = AxisRange(0, b.rank(targets));
  return b.Reshape(b.AtBounds(b.Masked(targets, axes, -1)), {ElementCount(b.shape(targets))});
}

}  // namespace kiln
