#include "compiler/graph/pass_count.h"

#include <algorithm>
#include <set>

#include "compiler/graph/interpreter.h"

namespace kiln {
namespace {

constexpr size_t kMostCountingNodes = 64;
constexpr int64_t kMostCountingElements = 64;
// Evaluating a small node costs about as much as folding so many elements.
constexpr double kStepsPerCountingNode = 256;

// The nodes that a loop's condition depends on, in this pass or through earlier ones.
struct Counter {
  std::map<NodeId, Tensor> constants;
  std::vector<CarriedValue> carried;
  std::set<NodeId> computed;
};

std::optional<Counter> FindCounter(const Graph& graph, std::span<const CarriedValue> carried,
                                   NodeId goes_on) {
  Counter counter;
  std::set<NodeId> seen;
  for (std::vector pending = {goes_on}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second) continue;
    const Node& node = graph[id];
    if (seen.size() > kMostCountingNodes || ElementCount(node.shape) > kMostCountingElements ||
        IsReadOnDemand(node)) {
      return std::nullopt;
    }
    const auto value = std::ranges::find(carried, id, &CarriedValue::current);
    if (const auto* constant = node.As<op::Constant>()) {
      counter.constants[id] = *constant->tensor;
    } else if (value != carried.end() && graph[node.operands[0]].Is<op::Constant>()) {
      counter.carried.push_back(*value);
      pending.insert(pending.end(), {node.operands[0], value->next});
    } else if (node.operands.empty() || IsLoopPrimitive(node)) {
      return std::nullopt;
    } else {
      counter.computed.insert(id);
      pending.insert(pending.end(), node.operands.begin(), node.operands.end());
    }
  }
  return counter;
}

}  // namespace

std::optional<PassCount> CountPasses(const Graph& graph, std::span<const CarriedValue> carried,
                                     NodeId goes_on, int64_t most_passes) {
  if (SoleValue(graph[goes_on]) == 1) return PassCount{most_passes, /*is_cut_short=*/true};
  const std::optional<Counter> counter = FindCounter(graph, carried, goes_on);
  if (!counter) return std::nullopt;
  std::map<NodeId, Tensor> values = counter->constants;
  for (const auto [current, next] : counter->carried) {
    values[current] = values.at(graph[current].operands[0]);
  }
  PassCount count = {.is_cut_short = true};
  for (; count.is_cut_short && count.passes < most_passes; ++count.passes) {
    for (const NodeId id : counter->computed) {
      std::vector<const Tensor*> operands;
      for (const NodeId operand : graph[id].operands) operands.push_back(&values.at(operand));
      values[id] = EvaluateNode(graph, graph[id], operands);
    }
    count.is_cut_short = values.at(goes_on).As<int32_t>()[0] != 0;
    count.steps += kStepsPerCountingNode * static_cast<double>(values.size());
    std::map<NodeId, Tensor> nexts;
    for (const auto [current, next] : counter->carried) nexts[current] = values.at(next);
    for (auto& [current, value] : nexts) values[current] = std::move(value);
  }
  return count;
}

}  // namespace kiln
