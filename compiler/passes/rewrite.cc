#include "compiler/passes/rewrite.h"

#include <utility>

namespace kiln {
namespace {

std::vector<int> CountUses(const Graph& graph) {
  std::vector<int> uses(graph.size());
  for (const Node& node : graph.nodes()) {
    for (const NodeId operand : node.operands) ++uses[operand.index];
  }
  for (const Port& port : graph.outputs()) ++uses[port.node.index];
  for (const StateUpdate& state : graph.states()) ++uses[state.next.index];
  return uses;
}

}  // namespace

absl::StatusOr<Graph> Rewrite(Graph graph, const Rule& rule, const PortRules& ports) {
  const std::vector<int> uses = CountUses(graph);
  GraphBuilder b;
  std::vector<NodeId> became;
  became.reserve(graph.size());
  std::vector<NodeId> operands;
  const std::vector<Port> inputs = graph.inputs();
  const std::vector<Port> outputs = graph.outputs();
  const std::vector<StateUpdate> states = graph.states();
  size_t input = 0;
  for (Node& node : std::move(graph).TakeNodes()) {
    const NodeId id{static_cast<int32_t>(became.size())};
    b.SetOrigin(node.origin);
    operands.clear();
    for (const NodeId operand : node.operands) operands.push_back(became[operand.index]);
    if (node.Is<op::Input>()) {
      became.push_back(ports.input(b, input, inputs[input], node.shape));
      ++input;
    } else if (node.Is<op::State>()) {
      became.push_back(b.State(node.type, node.shape));
    } else if (const auto replacement = rule(b, {id, node, operands, became, uses})) {
      became.push_back(*replacement);
    } else {
      node.operands = operands;
      became.push_back(b.Adopt(std::move(node)));
    }
    if (!b.ok()) return b.status();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    ports.output(b, i, outputs[i], became[outputs[i].node.index]);
  }
  for (const StateUpdate& state : states) {
    b.UpdateState(became[state.current.index], became[state.next.index]);
  }
  return std::move(b).Finish();
}

}  // namespace kiln
