// Each rule finds a transpose at an operand, applies the node to what was transposed, and
// transposes the result. So the next node finds a transpose in turn, until one undoes it.
#include <algorithm>
#include <map>
#include <utility>

#include "compiler/graph/limits.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/views.h"

namespace kiln {
namespace {

// A node seen as a transpose of `source`. The permutation may be the identity.
struct Transposed {
  NodeId source;
  Ints permutation;
};

Transposed AsTransposed(const GraphBuilder& b, NodeId x) {
  const auto* transpose = b.node(x).As<op::Transpose>();
  if (transpose == nullptr) return {x, Consecutive(0, b.rank(x))};
  return {b.node(x).operands[0], transpose->permutation};
}

// The permutation that most of the operands' elements came through. Constants have no say, since
// transposing them is free. The identity sorts first, so it loses a tie.
Ints LeadingPermutation(const GraphBuilder& b, const Site& site) {
  std::map<Ints, int64_t> votes;
  for (const NodeId operand : site.operands) {
    if (b.IsConstant(operand)) continue;
    votes[AsTransposed(b, operand).permutation] += ElementCount(b.node(operand).shape);
  }
  const auto fewer = [](const auto& x, const auto& y) { return x.second < y.second; };
  return std::max_element(votes.rbegin(), votes.rend(), fewer)->first;
}

NodeId SinkBelowMapOrConcat(GraphBuilder& b, const Site& site) {
  const Ints permutation = LeadingPermutation(b, site);
  const Ints inverse = Invert(permutation);
  std::vector<NodeId> operands = site.operands;
  for (NodeId& operand : operands) operand = JoinedTranspose(b, operand, inverse);
  const auto* concat = site.node.As<op::Concat>();
  const NodeId result = concat != nullptr ? b.Concat(std::move(operands), permutation[concat->axis])
                                          : b.Copy(site.node, std::move(operands));
  return b.Transpose(result, permutation);
}

NodeId SinkBelowGather(GraphBuilder& b, const Transposed& data, NodeId indices, int axis) {
  const int64_t source_axis = data.permutation[axis];
  const int rank = b.rank(indices);
  Ints permutation;
  for (const int64_t from : data.permutation) {
    if (from == source_axis) {
      for (int i = 0; i < rank; ++i) permutation.push_back(from + i);
    } else {
      permutation.push_back(from < source_axis ? from : from + rank - 1);
    }
  }
  return b.Transpose(b.Gather(data.source, indices, source_axis), permutation);
}

// Whether the axes follow each other in `shape`, but for extents of 1.
bool AreAdjacent(const Ints& axes, const Shape& shape) {
  const auto apart = [&](int64_t first, int64_t second) {
    return second < first || ElementCount({shape.begin() + first + 1, shape.begin() + second}) != 1;
  };
  return std::ranges::adjacent_find(axes, apart) == axes.end();
}

// All the axes of `shape`: the listed ones in their order, and each extent of 1 behind the axis
// that it follows in `shape`.
Ints WithUnitAxes(const Ints& listed, const Shape& shape) {
  Ints axes;
  const auto add_units_from = [&](int64_t axis) {
    for (; axis < std::ssize(shape) && shape[axis] == 1; ++axis) axes.push_back(axis);
  };
  add_units_from(0);
  for (const int64_t axis : listed) {
    axes.push_back(axis);
    add_units_from(axis + 1);
  }
  return axes;
}

// Whether these axes of [batch, channels, spatial...] are in the order that convolutions use.
bool IsChannelsLast(Ints axes) {
  if (axes.size() < 4 || axes.back() != 1) return false;
  axes.pop_back();
  return std::ranges::is_sorted(axes);
}

// A reshape commutes with a transpose if the axes that it joins were adjacent before. If they were
// not, as in a channel or pixel shuffle, the transpose is cut in two, and the part that only
// changes the layout goes on.
std::optional<NodeId> SinkBelowReshape(GraphBuilder& b, const Transposed& x, const Shape& shape) {
  const Shape source = b.shape(x.source);
  std::vector<AxisGroup> groups = GroupAxes(Permute(source, x.permutation), shape);
  for (AxisGroup& group : groups) group.from = Permute(x.permutation, group.from);
  std::ranges::sort(groups, {},
                    [](const AxisGroup& group) { return std::ranges::min(group.from); });
  Ints from;
  Ints to;
  bool commutes = true;
  for (const AxisGroup& group : groups) {
    commutes = commutes && AreAdjacent(group.from, source);
    from.insert(from.end(), group.from.begin(), group.from.end());
    to.insert(to.end(), group.to.begin(), group.to.end());
  }
  to = WithUnitAxes(to, shape);
  if (!commutes && !IsChannelsLast(to)) return std::nullopt;
  const NodeId ordered = commutes ? x.source : b.Transpose(x.source, WithUnitAxes(from, source));
  return b.Transpose(JoinedReshape(b, ordered, Permute(shape, to)), Invert(to));
}

// For a fully connected layer on a flattened transpose: reorders the rows of the weights instead.
std::optional<NodeId> SinkIntoWeights(GraphBuilder& b, const Site& site) {
  const NodeId flat = site.operands[0];
  const NodeId weights = site.operands[1];
  if (!b.node(flat).Is<op::Reshape>() || !b.IsConstant(weights) || !site.Owns(1)) {
    return std::nullopt;
  }
  // Rows that share a scale with their neighbours must stay beside them.
  const auto* dequantize = b.node(weights).As<op::Dequantize>();
  if (dequantize != nullptr && dequantize->block.end()[-2] < b.extent(weights, -2)) {
    return std::nullopt;
  }
  const Shape image = b.shape(b.node(flat).operands[0]);
  const Transposed x = AsTransposed(b, b.node(flat).operands[0]);
  const int64_t first_moved =
      std::ranges::mismatch(x.permutation, Consecutive(0, std::ssize(image))).in1 -
      x.permutation.begin();
  const Shape moved(image.begin() + first_moved, image.end());
  if (moved.empty() || std::ssize(moved) + 2 > kMaxRank ||
      b.extent(flat, -1) % ElementCount(moved) != 0) {
    return std::nullopt;
  }
  Shape rows = {-1};
  rows.insert(rows.end(), moved.begin(), moved.end());
  rows.push_back(b.extent(weights, -1));
  Ints permutation = Consecutive(0, std::ssize(rows));
  for (int i = 0; i < std::ssize(moved); ++i) {
    permutation[x.permutation[first_moved + i] - first_moved + 1] = i + 1;
  }
  const NodeId reordered = b.Transpose(b.Reshape(weights, rows), permutation);
  const NodeId left = JoinedReshape(b, x.source, b.shape(flat));
  return b.MatMul(left, b.Reshape(reordered, b.shape(weights)));
}

std::optional<NodeId> SinkBelowFirstOperand(GraphBuilder& b, const Site& site) {
  const Node& node = site.node;
  const Transposed x = AsTransposed(b, site.operands[0]);
  const Ints& permutation = x.permutation;
  if (const auto* slice = node.As<op::Slice>()) {
    const Ints inverse = Invert(permutation);
    return b.Transpose(
        b.Slice(x.source, Permute(slice->start, inverse), Permute(slice->step, inverse),
                Permute(node.shape, inverse), slice->fill),
        permutation);
  }
  if (const auto* reduce = node.As<op::Reduce>()) {
    return b.Transpose(b.Reduce(reduce->op, x.source, Permute(permutation, reduce->axes)),
                       permutation);
  }
  if (const auto* scan = node.As<op::Scan>()) {
    return b.Transpose(b.Scan(scan->op, x.source, permutation[scan->axis]), permutation);
  }
  if (const auto* gather = node.As<op::Gather>()) {
    return SinkBelowGather(b, x, site.operands[1], gather->axis);
  }
  if (node.Is<op::Reshape>()) return SinkBelowReshape(b, x, node.shape);
  return std::nullopt;
}

std::optional<NodeId> SinkTranspose(GraphBuilder& b, const Site& site) {
  const Node& node = site.node;
  const auto is_transpose = [&](NodeId x) { return b.node(x).Is<op::Transpose>(); };
  if (const auto* transpose = node.As<op::Transpose>()) {
    return JoinedTranspose(b, site.operands[0], transpose->permutation);
  }
  if (node.Is<op::MatMul>()) return SinkIntoWeights(b, site);
  if (std::ranges::none_of(site.operands, is_transpose)) return std::nullopt;
  if (node.Is<op::Map, op::Concat>()) return SinkBelowMapOrConcat(b, site);
  return is_transpose(site.operands[0]) ? SinkBelowFirstOperand(b, site) : std::nullopt;
}

}  // namespace

absl::StatusOr<Graph> SinkTransposes(Graph graph) {
  return Rewrite(std::move(graph), SinkTranspose);
}

}  // namespace kiln
