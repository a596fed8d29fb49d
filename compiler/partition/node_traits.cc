#include "compiler/partition/node_traits.h"

#include <algorithm>

#include "compiler/codegen/dialect.h"
#include "compiler/graph/index.h"

namespace kiln {

bool KeepsVectors(const Graph& graph, ViewStep step) {
  const Node& view = graph[step.view];
  const Shape& operand = graph[view.operands[step.operand]].shape;
  if (operand.empty() || view.shape.empty()) return false;
  if (view.Is<op::Update>()) return true;
  const int last = view.rank() - 1;
  const bool is_whole = operand.back() % kLanes == 0;
  if (const auto* transpose = view.As<op::Transpose>()) return transpose->permutation[last] == last;
  if (const auto* concat = view.As<op::Concat>()) {
    if (concat->axis != last) return true;
    const bool ends_row = step.operand + 1 == std::ssize(view.operands);
    return ConcatOffset(graph, step) % kLanes == 0 && (is_whole || ends_row);
  }
  return operand.back() == view.shape.back() || (is_whole && view.shape.back() % kLanes == 0);
}

int64_t ConcatOffset(const Graph& graph, ViewStep step) {
  const Node& view = graph[step.view];
  const int axis = view.As<op::Concat>()->axis;
  int64_t offset = 0;
  for (int i = 0; i < step.operand; ++i) offset += graph[view.operands[i]].shape[axis];
  return offset;
}

bool IsPointwise(const op::Conv& conv) {
  const auto all_are = [](const Ints& values, int64_t wanted) {
    return std::ranges::count(values, wanted) == std::ssize(values);
  };
  const Window& window = conv.window;
  return all_are(window.size, 1) && all_are(window.stride, 1) && all_are(window.pad_before, 0) &&
         all_are(window.pad_after, 0);
}

std::vector<NodeId> FactorsOf(const Graph& graph, const Fusion& fusion) {
  if (fusion.family == Family::kContract) return graph[fusion.anchors[0]].operands;
  if (!fusion.attention) return {};
  std::vector<NodeId> factors = graph[fusion.attention->scores].operands;
  factors.push_back(graph[fusion.attention->result].operands[1]);
  return factors;
}

std::vector<Attention> FindFittingAttentions(const Graph& graph, const GpuLimits& limits) {
  // More would not fit a thread's registers.
  constexpr int64_t kWidestHead = 256;
  constexpr int64_t kBlock = kLeastAttentionBlock;
  std::vector<Attention> fitting;
  for (Attention& attention : FindAttentions(graph)) {
    const Node& scores = graph[attention.scores];
    const int64_t depth = RoundUp(graph[scores.operands[0]].shape.back(), kBlock);
    const int64_t width = RoundUp(graph[attention.result].shape.back(), kBlock);
    // Rows of queries, keys, values and weights, each padded, and a vector for each thread.
    const int64_t floats = kBlock * (2 * depth + width + kBlock + int64_t{4} * kLanes) +
                           int64_t{kLeastAttentionThreads} * kLanes;
    const int64_t iterations = DivideUp(scores.shape.back(), kBlock) * (depth + width + kBlock);
    const bool fits_block =
        floats * sizeof(float) <= limits.shared_bytes &&
        limits.group_size >= kLeastAttentionThreads &&
        (limits.loop_iterations == 0 || iterations <= 2 * limits.loop_iterations);
    attention.is_by_query |= attention.end && !fits_block;
    const bool fits_query = limits.group_size >= kLeastQueryThreads &&
                            limits.shared_bytes >= kLeastQueryThreads * (kLanes + 1) * 16;
    if (depth > 0 && std::max(depth, width) <= kWidestHead &&
        (attention.is_by_query ? fits_query : fits_block)) {
      fitting.push_back(std::move(attention));
    }
  }
  return fitting;
}

std::vector<bool> FindViewsOfCaches(const Graph& graph) {
  const auto passes_on = [](const Node& node) {
    return node.Is<op::Map, op::Reshape, op::Transpose, op::Slice, op::Gather>();
  };
  std::vector<bool> follows(graph.size());
  for (int i = 0; i < graph.size(); ++i) {
    const Node& node = graph.nodes()[i];
    const auto is_following = [&](NodeId operand) -> bool { return follows[operand.index]; };
    follows[i] = node.Is<op::Update>() || CacheOf(node) != nullptr ||
                 (passes_on(node) && std::ranges::any_of(node.operands, is_following));
  }
  std::vector<bool> is_view(graph.size());
  for (int i = graph.size() - 1; i >= 0; --i) {
    const Node& node = graph.nodes()[i];
    if (!is_view[i] && !node.Is<op::MatMul>()) continue;
    for (const NodeId id : std::span(node.operands).subspan(is_view[i] ? 0 : 1)) {
      if (follows[id.index] && passes_on(graph[id])) is_view[id.index] = true;
    }
  }
  return is_view;
}

Family FamilyOf(const Graph& graph, const Node& node) {
  if (const auto* conv = node.As<op::Conv>()) {
    const int64_t inputs = graph[node.operands[0]].shape.back() / conv->groups;
    const int64_t outputs = node.shape.back() / conv->groups;
    const bool groups_are_whole_vectors = inputs % kLanes == 0 && outputs % kLanes == 0;
    return conv->groups == 1 || groups_are_whole_vectors ? Family::kContract : Family::kWindow;
  }
  if (node.Is<op::MatMul>()) return Family::kContract;
  if (node.Is<op::Pool>()) return Family::kWindow;
  if (node.Is<op::Reduce>()) return Family::kRow;
  if (node.Is<op::Suppress>()) return Family::kSuppress;
  return node.Is<op::Scan>() ? Family::kScan : Family::kMap;
}

}  // namespace kiln
