#include "compiler/graph/loops.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

class RunFollower {
 public:
  RunFollower(const Graph& graph, NodeValues& values, absl::FunctionRef<void(NodeId)> evaluate)
      : graph_(graph), nest_(graph), values_(values), evaluate_(evaluate) {}

  void Run() { RunNodes(nest_.outside()); }

 private:
  const std::shared_ptr<const Tensor>& FirstOperandOf(NodeId id) const {
    return values_[graph_[id].operands[0].index];
  }

  void RunNodes(const std::vector<NodeId>& ids) {
    for (const NodeId id : ids) {
      const Node& node = graph_[id];
      if (node.Is<op::LoopEnd>()) {
        RunLoop(nest_.EndedBy(node));
      } else if (node.Is<op::Final>()) {
        values_[id.index] = FirstOperandOf(id);
      } else if (!node.Is<op::Collected>()) {
        evaluate_(id);
      }
    }
  }

  void RunLoop(const GraphLoop& loop) {
    for (const auto [current, next] : loop.carried)
      values_[current.index] = FirstOperandOf(current);
    std::map<NodeId, Tensor> collected;
    for (const NodeId id : loop.collected) {
      collected[id] = {HostTypeOf(graph_[id].type), graph_[id].shape};
    }
    for (int64_t pass = 0; pass < loop.passes; ++pass) {
      if (loop.condition && values_[loop.condition->index]->As<int32_t>()[0] == 0) break;
      RunNodes(loop.body);
      for (auto& [id, whole] : collected) {
        const std::vector<uint8_t>& slice = FirstOperandOf(id)->bytes;
        whole.bytes.insert(whole.bytes.end(), slice.begin(), slice.end());
      }
      // One carried value may be the next of another, so all are read before any changes.
      NodeValues nexts;
      for (const auto [current, next] : loop.carried) nexts.push_back(values_[next.index]);
      for (size_t i = 0; i < nexts.size(); ++i) values_[loop.carried[i].current.index] = nexts[i];
    }
    for (auto& [id, whole] : collected) {
      whole.bytes.resize(ElementCount(whole.shape) * SizeOf(whole.type));
      values_[id.index] = std::make_shared<Tensor>(std::move(whole));
    }
  }

  const Graph& graph_;
  const LoopNest nest_;
  NodeValues& values_;
  const absl::FunctionRef<void(NodeId)> evaluate_;
};

// The op::Pass of the loop around this one's, if there is one.
NodeId OuterPass(const Node& pass) {
  return pass.operands.size() > 1 ? pass.operands[1] : NodeId();
}

}  // namespace

LoopNest::LoopNest(const Graph& graph) : pass_of_(graph.size()) {
  for (NodeId id = {0}; id.index < graph.size(); ++id.index) {
    const Node& node = graph[id];
    NodeId& pass = pass_of_[id.index];
    if (const auto* head = node.As<op::Pass>()) {
      pass = id;
      loops_[id].passes = head->passes;
      repeats_[id] = static_cast<double>(head->passes) * Repeats(node.operands.back());
    } else if (const auto* end = node.As<op::LoopEnd>()) {
      pass = OuterPass(graph[node.operands[0]]);
      GraphLoop& loop = loops_.at(node.operands[0]);
      for (size_t i = 0; i < node.operands.size(); i += 2) {
        loop.carried.push_back({node.operands[i], node.operands[i + 1]});
      }
      if (end->has_condition) loop.condition = loop.carried.back().current;
    } else if (node.Is<op::Final, op::Collected>()) {
      pass = pass_of_[node.operands.back().index];
      if (node.Is<op::Collected>()) loops_.at(node.operands[1]).collected.push_back(id);
    } else {
      // The operands' loops lie inside each other, and an inner one begins later.
      for (const NodeId operand : node.operands) pass = std::max(pass, pass_of_[operand.index]);
    }
    if (node.Is<op::Pass, op::Carried>()) continue;
    (IsInside(id) ? loops_.at(pass).body : outside_).push_back(id);
  }
}

bool HasConditionalLoop(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return node.Is<op::LoopEnd>() && node.As<op::LoopEnd>()->has_condition;
  });
}

std::vector<bool> FindLoopValues(const Graph& graph) {
  const LoopNest nest(graph);
  std::vector<bool> is_loop_value(graph.size());
  for (NodeId id = {0}; id.index < graph.size(); ++id.index) {
    is_loop_value[id.index] = nest.IsInside(id);
    if (!nest.IsInside(id) && !IsLoopPrimitive(graph[id])) continue;
    for (const NodeId operand : graph[id].operands) is_loop_value[operand.index] = true;
  }
  return is_loop_value;
}

void FollowRun(const Graph& graph, NodeValues& values, absl::FunctionRef<void(NodeId)> evaluate) {
  RunFollower(graph, values, evaluate).Run();
}

}  // namespace kiln
