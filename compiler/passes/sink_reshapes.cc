#include <algorithm>
#include <utility>

#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/views.h"

namespace kiln {
namespace {

// For each node, whether it is a convolution or matrix product, or follows from one through maps
// and reshapes alone.
std::vector<bool> FindTails(const Graph& graph) {
  std::vector<bool> tails;
  tails.reserve(graph.size());
  for (const Node& node : graph.nodes()) {
    const bool follows =
        node.Is<op::Map, op::Reshape>() &&
        std::ranges::any_of(node.operands, [&](NodeId x) { return tails[x.index]; });
    tails.push_back(follows || node.Is<op::Conv, op::MatMul>());
  }
  return tails;
}

// The shape in which `operand` broadcasts to `source` as it now does to `result`, if there is one.
std::optional<Shape> ShapeBeside(const Shape& operand, const Shape& source, const Shape& result) {
  Shape shape = source;
  for (const AxisGroup& group : GroupAxes(source, result)) {
    const int64_t broadcast = std::ranges::count(Permute(operand, group.to), 1);
    if (broadcast == 0) continue;
    if (broadcast != std::ssize(group.to)) return std::nullopt;
    for (const int64_t axis : group.from) shape[axis] = 1;
  }
  return shape;
}

// Applies the map in the shape that the operand `leader` was reshaped from. The other operands must
// follow at no cost. With `is_tail`, it is worth a new reshape of a whole operand, as of a
// residual.
std::optional<NodeId> SinkBelowMap(GraphBuilder& b, const Site& site, NodeId leader, bool is_tail) {
  const Shape source = b.shape(b.node(leader).operands[0]);
  std::vector<Shape> shapes;
  for (const NodeId operand : site.operands) {
    const Node& node = b.node(operand);
    const std::optional<Shape> shape = ShapeBeside(node.shape, source, site.node.shape);
    if (!shape) return std::nullopt;
    const bool cancels = node.Is<op::Reshape>() && b.node(node.operands[0]).shape == shape;
    if (!cancels && !node.Is<op::Constant>() && !(is_tail && shape == source)) return std::nullopt;
    shapes.push_back(*shape);
  }
  std::vector<NodeId> operands = site.operands;
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = JoinedReshape(b, operands[i], shapes[i]);
  return b.Reshape(b.Copy(site.node, std::move(operands)), site.node.shape);
}

}  // namespace

absl::StatusOr<Graph> SinkReshapes(Graph graph) {
  const std::vector<bool> tails = FindTails(graph);
  return Rewrite(std::move(graph), [&](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    if (site.node.Is<op::Reshape>()) return JoinedReshape(b, site.operands[0], site.node.shape);
    if (!site.node.Is<op::Map>()) return std::nullopt;
    for (size_t i = 0; i < site.operands.size(); ++i) {
      const Node& operand = b.node(site.operands[i]);
      if (!operand.Is<op::Reshape>() || operand.shape != site.node.shape) continue;
      const bool is_tail = site.Owns(i) && tails[site.node.operands[i].index];
      if (const auto sunk = SinkBelowMap(b, site, site.operands[i], is_tail)) return sunk;
    }
    return std::nullopt;
  });
}

}  // namespace kiln
