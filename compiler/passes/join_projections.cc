#include "compiler/passes/join_projections.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

// Of the weights together, which must fit one buffer of any device.
constexpr int64_t kMostJoinedBytes = int64_t{1} << 26;

// last = product * scale + shift, where the product has constant weights.
struct Projection {
  NodeId last, product, input, weights;
  std::optional<NodeId> scale, shift;
};

const Node& CodesOf(const Graph& graph, NodeId weights) {
  return graph[graph[weights].Is<op::Dequantize>() ? graph[weights].operands[0] : weights];
}

std::optional<Projection> ProjectionEndingIn(const Graph& graph, const std::vector<int>& uses,
                                             NodeId id) {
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
      weights.Is<op::Constant, op::Dequantize>() && uses[found.weights.index] == 1 &&
      ElementCount(weights.shape) == weights.shape.back() * weights.shape.end()[-2];
  return is_joinable ? std::optional(found) : std::nullopt;
}

bool CanJoin(const Graph& graph, const std::vector<Projection>& all) {
  const auto form_of = [&](const Projection& each) {
    const auto* dequantize = graph[each.weights].As<op::Dequantize>();
    return std::tuple(each.input, EncodingOf(CodesOf(graph, each.weights)),
                      dequantize != nullptr ? dequantize->block.end()[-2] : 0);
  };
  int64_t bytes = 0;
  for (const Projection& each : all) {
    if (form_of(each) != form_of(all[0]) ||
        std::ranges::count(all, each.product, &Projection::product) > 1) {
      return false;
    }
    const Node& codes = CodesOf(graph, each.weights);
    bytes += PackedBytes(EncodingOf(codes), ElementCount(codes.shape));
  }
  return all.size() > 1 && bytes <= kMostJoinedBytes;
}

// Those that an attention's queries, keys and values show through views and masks, or none.
std::vector<Projection> FindProjections(const Graph& graph, const std::vector<int>& uses,
                                        const Attention& attention) {
  const std::vector<NodeId>& factors = graph[attention.scores].operands;
  std::vector<Projection> all;
  for (NodeId id : {factors[0], factors[1], graph[attention.result].operands[1]}) {
    while (graph[id].Is<op::Reshape, op::Transpose>() || Applies(graph[id], {ScalarOp::kSelect})) {
      id = graph[id].operands[graph[id].Is<op::Map>() ? 1 : 0];
    }
    const std::optional<Projection> found = ProjectionEndingIn(graph, uses, id);
    if (!found) return {};
    all.push_back(*found);
  }
  return all;
}

// One projection with the channels of all. Its operands come from the old graph.
struct JoinedProjection {
  NodeId input;
  std::vector<Node> weights;
  // Of each of those.
  std::vector<std::vector<Node>> operands;
  std::vector<std::optional<Node>> scales, shifts;
  std::optional<NodeId> made;

  NodeId Make(GraphBuilder& b, NodeId new_input) const {
    std::vector<NodeId> parts;
    for (size_t i = 0; i < weights.size(); ++i) {
      std::vector<NodeId> adopted;
      for (const Node& operand : operands[i]) adopted.push_back(b.Adopt(operand));
      parts.push_back(b.Copy(weights[i], std::move(adopted)));
    }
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

absl::StatusOr<Graph> JoinEach(Graph graph, const std::vector<std::vector<Projection>>& groups) {
  std::vector<JoinedProjection> joined;
  // By the last node of a projection: which of those has it, and from which channel.
  std::map<NodeId, std::pair<size_t, int64_t>> places;
  const auto node_of = [&](std::optional<NodeId> id) {
    return id ? std::optional(graph[*id]) : std::nullopt;
  };
  for (const std::vector<Projection>& projections : groups) {
    const auto is_taken = [&](const Projection& each) { return places.contains(each.last); };
    if (!CanJoin(graph, projections) || std::ranges::any_of(projections, is_taken)) continue;
    JoinedProjection& whole = joined.emplace_back(JoinedProjection{projections[0].input});
    int64_t channel = 0;
    for (const Projection& part : projections) {
      places[part.last] = {joined.size() - 1, channel};
      channel += graph[part.last].shape.back();
      whole.weights.push_back(graph[part.weights]);
      std::vector<Node>& operands = whole.operands.emplace_back();
      for (const NodeId id : graph[part.weights].operands) operands.push_back(graph[id]);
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

}  // namespace

absl::StatusOr<Graph> JoinProjections(Graph graph, const std::vector<Attention>& attentions) {
  const std::vector<int> uses = CountUses(graph);
  std::vector<std::vector<Projection>> groups;
  for (const Attention& each : attentions) groups.push_back(FindProjections(graph, uses, each));
  return JoinEach(std::move(graph), groups);
}

absl::StatusOr<Graph> JoinAllProjections(Graph graph) {
  const std::vector<int> uses = CountUses(graph);
  // By input and product, each with as much of its scale and shift as there is.
  std::map<NodeId, std::map<NodeId, Projection>> by_input;
  for (NodeId id = {0}; id.index < graph.size(); ++id.index) {
    if (const std::optional<Projection> found = ProjectionEndingIn(graph, uses, id)) {
      by_input[found->input][found->product] = *found;
    }
  }
  std::vector<std::vector<Projection>> groups;
  for (const auto& [input, by_product] : by_input) {
    std::vector<Projection>& group = groups.emplace_back();
    for (const auto& [product, projection] : by_product) group.push_back(projection);
  }
  return JoinEach(std::move(graph), groups);
}

}  // namespace kiln
