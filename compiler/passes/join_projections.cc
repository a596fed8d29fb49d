#include <algorithm>
#include <map>
#include <utility>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/passes/attention.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

// Of the weights together, which must fit one buffer of any device.
constexpr int64_t kMostJoinedWeights = int64_t{1} << 24;

// last = product * scale + shift, where the product has constant weights.
struct Projection {
  NodeId last, product, input, weights;
  std::optional<NodeId> scale, shift;
};

// The projection that `id` shows through views and masks.
std::optional<Projection> FindProjection(const Graph& graph, const std::vector<int>& uses,
                                         NodeId id) {
  while (graph[id].Is<op::Reshape, op::Transpose>() || Applies(graph[id], {ScalarOp::kSelect})) {
    id = graph[id].operands[graph[id].Is<op::Map>() ? 1 : 0];
  }
  Projection found = {.last = id};
  for (const auto& [op, constant] :
       {std::pair(ScalarOp::kAdd, &found.shift), std::pair(ScalarOp::kMul, &found.scale)}) {
    if (!Applies(graph[id], {op})) continue;
    const Node& operand = graph[graph[id].operands[1]];
    if (!operand.Is<op::Constant>() || ElementCount(operand.shape) != operand.shape.back())
      return std::nullopt;
    *constant = graph[id].operands[1];
    id = graph[id].operands[0];
    if (uses[id.index] > 1) return std::nullopt;
  }
  if (!graph[id].Is<op::MatMul>() || graph[id].shape != graph[found.last].shape)
    return std::nullopt;
  found.product = id;
  found.input = graph[id].operands[0];
  found.weights = graph[id].operands[1];
  const Node& weights = graph[found.weights];
  const bool is_joinable =
      weights.Is<op::Constant>() && uses[found.weights.index] == 1 &&
      3 * ElementCount(weights.shape) <= kMostJoinedWeights &&
      ElementCount(weights.shape) == weights.shape.back() * weights.shape.end()[-2];
  return is_joinable ? std::optional(found) : std::nullopt;
}

// Those of an attention's queries, keys and values, if all have one input.
std::vector<Projection> FindProjections(const Graph& graph, const std::vector<int>& uses,
                                        const Attention& attention) {
  const std::vector<NodeId>& factors = graph[attention.scores].operands;
  std::vector<Projection> all;
  for (const NodeId id : {factors[0], factors[1], graph[attention.result].operands[1]}) {
    const std::optional<Projection> found = FindProjection(graph, uses, id);
    if (!found || std::ranges::count(all, found->product, &Projection::product) > 0) return {};
    all.push_back(*found);
    if (found->input != all[0].input ||
        EncodingOf(graph[found->weights]) != EncodingOf(graph[all[0].weights])) {
      return {};
    }
  }
  return all;
}

// One projection with the channels of all. Its operands come from the old graph.
struct JoinedProjection {
  NodeId input;
  std::vector<Node> weights;
  std::vector<std::optional<Node>> scales, shifts;
  std::optional<NodeId> made;

  NodeId Make(GraphBuilder& b, NodeId new_input) const {
    std::vector<NodeId> parts;
    for (const Node& part : weights) parts.push_back(b.Adopt(part));
    NodeId result = b.MatMul(new_input, b.Concat(parts, -1));
    for (const auto& [op, constants] :
         {std::pair(ScalarOp::kMul, &scales), std::pair(ScalarOp::kAdd, &shifts)}) {
      if (std::ranges::none_of(*constants, &std::optional<Node>::has_value)) continue;
      for (size_t i = 0; i < parts.size(); ++i) {
        const std::optional<Node>& given = (*constants)[i];
        const std::vector<float> neutral(weights[i].shape.back(), op == ScalarOp::kMul ? 1 : 0);
        parts[i] = b.Floats(neutral, {std::ssize(neutral)});
        if (given) parts[i] = b.Map(op, {parts[i], b.Reshape(b.Unpacked(b.Adopt(*given)), {-1})});
      }
      result = b.Map(op, {result, b.Concat(parts, 0)});
    }
    return result;
  }
};

}  // namespace

absl::StatusOr<Graph> JoinProjections(Graph graph, const std::vector<Attention>& attentions) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<JoinedProjection> joined;
  // By the last node of a projection: which of those has it, and from which channel.
  std::map<NodeId, std::pair<size_t, int64_t>> places;
  const auto node_of = [&](std::optional<NodeId> id) {
    return id ? std::optional(graph[*id]) : std::nullopt;
  };
  for (const Attention& attention : attentions) {
    const std::vector<Projection> projections = FindProjections(graph, uses, attention);
    const auto is_taken = [&](const Projection& each) { return places.contains(each.last); };
    if (projections.empty() || std::ranges::any_of(projections, is_taken)) continue;
    JoinedProjection& whole = joined.emplace_back(JoinedProjection{projections[0].input});
    int64_t channel = 0;
    for (const Projection& part : projections) {
      places[part.last] = {joined.size() - 1, channel};
      channel += graph[part.last].shape.back();
      whole.weights.push_back(graph[part.weights]);
      whole.scales.push_back(node_of(part.scale));
      whole.shifts.push_back(node_of(part.shift));
    }
  }
  if (joined.empty()) return graph;
  return Rewrite(std::move(graph), [&](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    const auto place = places.find(site.id);
    if (place == places.end()) return std::nullopt;
    JoinedProjection& whole = joined[place->second.first];
    if (!whole.made) whole.made = whole.Make(b, site.became[whole.input.index]);
    return SliceAxis(b, *whole.made, -1, place->second.second, site.node.shape.back());
  });
}

}  // namespace kiln
