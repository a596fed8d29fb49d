#include <algorithm>

#include "compiler/lowering/movement.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/views.h"

namespace kiln {
namespace {

bool MovesValues(const Node& transpose) {
  const Ints& permutation = transpose.As<op::Transpose>()->permutation;
  Ints order;
  for (int axis = 0; axis < transpose.rank(); ++axis) {
    if (transpose.shape[axis] != 1) order.push_back(permutation[axis]);
  }
  return !std::ranges::is_sorted(order);
}

std::optional<NodeId> GatherAsSlice(GraphBuilder& b, const Site& site, int axis) {
  const Tensor* known = b.ConstantValue(site.operands[1]);
  if (known == nullptr) return std::nullopt;
  const auto indices = known->As<int32_t>();
  const NodeId data = site.operands[0];
  const int64_t extent = b.extent(data, axis);
  const int64_t step = indices.size() == 1 ? 1 : int64_t{indices[1]} - indices[0];
  int64_t expected = indices[0];
  for (const int32_t index : indices) {
    if (index != expected || index < 0 || index >= extent) return std::nullopt;
    expected += step;
  }
  const NodeId slice = SliceAxis(b, data, axis, indices[0], std::ssize(indices), step);
  return JoinedReshape(b, slice, site.node.shape);
}

std::optional<NodeId> MergeView(GraphBuilder& b, const Site& site) {
  const Node& node = site.node;
  if (node.Is<op::Reshape>() || (node.Is<op::Transpose>() && !MovesValues(node))) {
    return JoinedReshape(b, site.operands[0], node.shape);
  }
  if (const auto* transpose = node.As<op::Transpose>()) {
    return JoinedTranspose(b, site.operands[0], transpose->permutation);
  }
  if (const auto* slice = node.As<op::Slice>()) {
    return JoinedSlice(b, site.operands[0], *slice, node.shape);
  }
  if (const auto* gather = node.As<op::Gather>()) return GatherAsSlice(b, site, gather->axis);
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Graph> MergeViews(Graph graph) { return Rewrite(std::move(graph), MergeView); }

}  // namespace kiln
