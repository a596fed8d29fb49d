#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"

// What the passes share: copying a graph node by node, with a rule that may replace each.
namespace kiln {

// By node: how many operands and results name it.
std::vector<int> CountUses(const Graph& graph);

// A node of the old graph that is about to be copied.
struct Site {
  NodeId id;
  const Node& node;
  // What its operands became in the new graph.
  const std::vector<NodeId>& operands;
  // For each earlier old node, what it became.
  const std::vector<NodeId>& became;
  // For each old node, how many operands and results name it.
  const std::vector<int>& uses;

  // Whether nothing else reads this operand.
  bool Owns(size_t operand) const { return uses[node.operands[operand].index] == 1; }
};

// Gives a node of the same type and shape to stand for the site's, or nothing to have it kept.
using Rule = std::function<std::optional<NodeId>(GraphBuilder&, const Site&)>;

// How the ports come into the new graph. Each gets its index.
struct PortRules {
  // Adds an input, and gives the node that stands for the old one.
  std::function<NodeId(GraphBuilder&, size_t, const Port&, const Node&)> input =
      [](GraphBuilder& b, size_t, const Port& port, const Node& old) {
        return b.Input(port.name, port.type, old.type, old.shape);
      };
  // Adds an output. The port has the nodes that the old ones became.
  std::function<void(GraphBuilder&, size_t, const Port&)> output =
      [](GraphBuilder& b, size_t, const Port& port) { b.Output(port); };
  // If the rules move bounded axes.
  std::optional<GraphDimensions> dimensions;
};

// The rule sees every node but the inputs and states, operands first.
absl::StatusOr<Graph> Rewrite(Graph graph, const Rule& rule, const PortRules& ports = {});

}  // namespace kiln
