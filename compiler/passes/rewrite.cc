#include "compiler/passes/rewrite.h"

#include <utility>

namespace kiln {

std::vector<int> CountUses(const Graph& graph) {
  std::vector<int> uses(graph.size());
  for (const Node& node : graph.nodes()) {
    for (const NodeId operand : node.operands) ++uses[operand.index];
  }
  for (const NodeId result : graph.Results()) ++uses[result.index];
  return uses;
}

absl::StatusOr<Graph> Rewrite(Graph graph, const Rule& rule, const PortRules& ports) {
  const std::vector<int> uses = CountUses(graph);
  GraphBuilder b;
  std::vector<NodeId> became;
  became.reserve(graph.size());
  std::vector<NodeId> operands;
  const std::vector<Port> inputs = graph.inputs();
  const std::vector<Port> outputs = graph.outputs();
  const std::vector<StateUpdate> states = graph.states();
  std::optional<GraphChecks> checks = graph.checks();
  b.AdoptDimensions(ports.dimensions.value_or(graph.dimensions()));
  size_t input = 0;
  for (Node& node : std::move(graph).TakeNodes()) {
    const NodeId id{static_cast<int32_t>(became.size())};
    b.SetOrigin(node.origin);
    operands.clear();
    for (const NodeId operand : node.operands) operands.push_back(became[operand.index]);
    if (input > 0 && inputs[input - 1].high == id) {
      became.push_back(b.InputHighWords());
    } else if (node.Is<op::Input>()) {
      became.push_back(ports.input(b, input, inputs[input], node));
      ++input;
    } else if (const auto* state = node.As<op::State>()) {
      became.push_back(b.State(node.type, node.shape, state->shared_name, state->cache));
    } else if (const auto replacement = rule(b, {id, node, operands, became, uses})) {
      became.push_back(*replacement);
    } else {
      node.operands = operands;
      became.push_back(b.Adopt(std::move(node)));
    }
    if (!b.ok()) return b.status();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Port port = outputs[i];
    port.node = became[port.node.index];
    if (port.high) port.high = became[port.high->index];
    ports.output(b, i, port);
  }
  if (checks) b.AdoptChecks({became[checks->failed.index], std::move(checks->messages)});
  for (const StateUpdate& state : states) {
    b.UpdateState(became[state.current.index], became[state.next.index]);
  }
  return std::move(b).Finish();
}

}  // namespace kiln
