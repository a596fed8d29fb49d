#include "compiler/partition/float_values.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/loops.h"
#include "compiler/partition/half_effects.h"
#include "compiler/partition/node_traits.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

// Real inputs may be this much larger than the seeded ones, as a picture from 0 to 255 is.
constexpr float kHeadroom = 256;
// For the measured error of all halves together. Other inputs can give several times as much.
constexpr double kErrorBudget = 2e-3;

// The operands whose values a node passes on, at most changed element by element.
std::span<const NodeId> PassedOn(const Node& node) {
  if (node.type != ValueType::kFloat ||
      node.Is<op::Conv, op::MatMul, op::Pool, op::Reduce, op::Scan>()) {
    return {};
  }
  return std::span(node.operands).first(node.Is<op::Gather>() ? 1 : node.operands.size());
}

// By node: squares, powers and masks made from a huge number, with their copies and sums. They
// often leave the range of halves.
std::vector<bool> FindExtremeValues(const Graph& graph) {
  using enum ScalarOp;
  std::vector<bool> is_extreme(graph.size());
  const auto is_known = [&](NodeId id) -> bool { return is_extreme[id.index]; };
  const auto is_huge = [&](NodeId id) {
    return graph[id].type == ValueType::kFloat &&
           std::abs(SoleValue(graph[id]).value_or(0)) > kLargestHalf;
  };
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    const bool keeps_size = !node.Is<op::Map>() || Applies(node, {kAdd, kSelect});
    is_extreme[index] =
        Applies(node, {kPow, kExp}) ||
        (Applies(node, {kMul}) && node.operands[0] == node.operands[1]) ||
        (Applies(node, {kMul, kSelect}) && std::ranges::any_of(node.operands, is_huge)) ||
        (keeps_size && std::ranges::any_of(PassedOn(node), is_known));
    // A softmax's scores, to which a mask from elsewhere may have been added.
    if (const auto* reduce = node.As<op::Reduce>(); reduce != nullptr && reduce->op == kMax) {
      const NodeId scores = node.operands[0];
      if (Applies(graph[scores], {kAdd, kSelect})) is_extreme[scores.index] = true;
    }
  }
  return is_extreme;
}

// By node: reductions and converted integers, and what is computed from them element by element.
std::vector<bool> FindWideValues(const Graph& graph) {
  std::vector<bool> is_wide(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    const auto passes_width = [&](NodeId operand) {
      return is_wide[operand.index] && (!node.Is<op::Map>() || graph[operand].shape == node.shape);
    };
    is_wide[index] = node.Is<op::Reduce, op::Scan>() || node.type == ValueType::kInt ||
                     std::ranges::any_of(PassedOn(node), passes_width);
  }
  return is_wide;
}

// The most elements of a tensor that is not worth halving: that saves neither memory nor time, and
// its few rounding errors do not average out in the next layer.
int64_t TinySize(const Partition& partition) {
  constexpr int64_t kMostElements = 8192;
  constexpr int64_t kTimesSmaller = 64;
  int64_t largest = 0;
  for (const Slot& slot : partition.slots) {
    if (slot.buffer == BufferRole::kArena) largest = std::max(largest, ElementCount(slot.extents));
  }
  return std::min(kMostElements, largest / kTimesSmaller);
}

// Marks what the marked nodes are computed from, element by element, back to any that `is_spared`.
void MarkSources(const Graph& graph, const std::vector<bool>& is_spared,
                 std::vector<bool>& is_marked) {
  for (int index = graph.size() - 1; index >= 0; --index) {
    const Node& node = graph.nodes()[index];
    if (!is_marked[index] || node.Is<op::Conv, op::MatMul, op::Pool, op::Reduce, op::Scan>())
      continue;
    for (const NodeId operand : node.operands) {
      if (!graph[operand].Is<op::Constant>() && !is_spared[operand.index])
        is_marked[operand.index] = true;
    }
  }
}

// By node: what a normalisation squares and sums, and what that is made of. Nothing in training
// keeps it small, unless it is the result of an earlier normalisation.
std::vector<bool> FindNormalisedValues(const Graph& graph) {
  using enum ScalarOp;
  std::vector<bool> is_normalised(graph.size());
  // Functions of a sum of squares, and of a value that was scaled by one.
  std::vector<bool> is_norm(graph.size());
  std::vector<bool> is_result(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.Is<op::Reduce>()) {
      const Node& terms = graph[node.operands[0]];
      is_norm[index] = Applies(terms, {kMul}) && terms.operands[0] == terms.operands[1];
      if (is_norm[index]) is_normalised[terms.operands[0].index] = true;
    }
    if (!node.Is<op::Map, op::Reshape>()) continue;
    const NodeId x = node.operands.front();
    const NodeId y = node.operands.back();
    const bool follows_x = x == y || (node.operands.size() == 2 && graph[y].Is<op::Constant>());
    is_norm[index] = follows_x && is_norm[x.index];
    is_result[index] = (follows_x && is_result[x.index]) ||
                       (Applies(node, {kMul, kDiv}) && !is_norm[x.index] && is_norm[y.index]);
  }
  MarkSources(graph, is_result, is_normalised);
  return is_normalised;
}

// By node: what becomes a gather's indices, such as sampling coordinates and scores that are
// ranked, and the operands of the product that makes them. Halves are a pixel apart from 1,024 on.
std::vector<bool> FindCoordinates(const Graph& graph) {
  std::vector<bool> is_coordinate(graph.size());
  for (const Node& node : graph.nodes()) {
    if (node.Is<op::Gather>()) is_coordinate[node.operands[1].index] = true;
    if (!node.Is<op::Suppress>() && !Applies(node, {ScalarOp::kFloatBits})) continue;
    for (const NodeId ranked : node.operands) is_coordinate[ranked.index] = true;
  }
  MarkSources(graph, std::vector<bool>(graph.size()), is_coordinate);
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (!is_coordinate[index] || !node.Is<op::Conv, op::MatMul>()) continue;
    for (const NodeId operand : node.operands) is_coordinate[operand.index] = true;
  }
  return is_coordinate;
}

// Halves go first where they add the least error for each element that they shrink.
void KeepMeasuredValues(const Graph& graph, const std::vector<HalfEffect>& effects,
                        const std::vector<bool>& may_round, std::vector<bool>& needs_floats) {
  std::vector<int> candidates;
  for (int index = 0; index < graph.size(); ++index) {
    const float headroom = graph.nodes()[index].Is<op::Constant>() ? 1 : kHeadroom;
    if (effects[index].largest_size * headroom > kLargestHalf) needs_floats[index] = true;
    if (may_round[index] && !needs_floats[index]) candidates.push_back(index);
  }
  std::ranges::stable_sort(candidates, {}, [&](int index) {
    const int64_t elements = std::max<int64_t>(ElementCount(graph.nodes()[index].shape), 1);
    return effects[index].squared_error / static_cast<double>(elements);
  });
  double left = kErrorBudget * kErrorBudget;
  for (const int index : candidates) {
    needs_floats[index] = effects[index].squared_error > left;
    if (!needs_floats[index]) left -= effects[index].squared_error;
  }
}

}  // namespace

std::vector<bool> FindFloatValues(const Partition& partition, const std::vector<bool>& may_round) {
  const Graph& graph = partition.graph;
  const std::vector<bool> is_extreme = FindExtremeValues(graph);
  const std::vector<bool> is_normalised = FindNormalisedValues(graph);
  const int64_t tiny = TinySize(partition);
  const std::vector<bool> is_wide = FindWideValues(graph);
  std::vector<bool> needs_floats = FindCoordinates(graph);
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.Is<op::Constant>()) continue;
    if (ElementCount(node.shape) <= tiny || is_extreme[index] || is_wide[index] ||
        is_normalised[index]) {
      needs_floats[index] = true;
    }
  }
  // Rounding would swallow the small steps of a running average.
  for (const StateUpdate& state : graph.states()) {
    if (CacheOf(graph[state.current]) == nullptr) needs_floats[state.next.index] = true;
  }
  // The errors of a loop add up over its passes.
  const std::vector<bool> is_loop_value = FindLoopValues(graph);
  for (int index = 0; index < graph.size(); ++index) {
    if (is_loop_value[index]) needs_floats[index] = true;
  }
  // Entry points that were measured apart would not agree on their weights.
  if (HasCaches(graph)) return needs_floats;
  if (const auto effects = MeasureHalfEffects(graph, partition.options.ports)) {
    KeepMeasuredValues(graph, *effects, may_round, needs_floats);
  }
  return needs_floats;
}

}  // namespace kiln
