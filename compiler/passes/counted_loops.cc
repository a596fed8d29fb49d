// Loops that exporters write count for themselves, and carry whole tensors of which each pass sets
// a row. Such a loop is built anew, from copies of its body.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/graph/limits.h"
#include "compiler/graph/loops.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/views.h"

namespace kiln {
namespace {

// Each pass ends with a launch that carries values over. So several copies of a light body, each a
// step, make up one pass. They share that launch, and may run as one chain.
constexpr int64_t kStepsPerPass = 4;
constexpr size_t kMostNodesOfLightBody = 128;
constexpr int64_t kMostSumsOfLightBody = 6;

// What a loop without a condition does with its pass's number.
class CountedLoop {
 public:
  CountedLoop(const Graph& graph, const LoopNest& nest, const GraphLoop& loop)
      : graph_(graph), nest_(nest), loop_(loop) {
    for (const NodeId id : loop.body) {
      for (const NodeId operand : graph[id].operands) ++uses_[operand];
    }
    for (const NodeId id : loop.collected) ++uses_[graph[id].operands[0]];
    for (const CarriedValue value : loop.carried) {
      ++uses_[value.next];
      if (CountsPasses(value)) counters_.insert(value.current);
    }
  }

  bool IsCounter(NodeId current) const { return counters_.contains(current); }

  // The row, if the passes set each row of the value in turn and do nothing else with it.
  std::optional<NodeId> RowOf(CarriedValue value) const {
    const Node& next = graph_[value.next];
    if (!Applies(next, {ScalarOp::kSelect}) || next.operands[2] != value.current ||
        uses_.at(value.current) != 1 || uses_.at(value.next) != 1 || next.rank() == 0) {
      return std::nullopt;
    }
    Shape row = next.shape;
    const bool fills_all = std::exchange(row[0], 1) == loop_.passes;
    const Node& mask = graph_[next.operands[0]];
    const bool is_in_turn = Applies(mask, {ScalarOp::kEqual}) &&
                            NumbersRows(graph_[mask.operands[0]]) && IsPassNumber(mask.operands[1]);
    if (!fills_all || !is_in_turn || graph_[next.operands[1]].shape != row) return std::nullopt;
    return next.operands[1];
  }

  // Whether the node multiplies each matrix of a tensor in turn by the same other one.
  bool IsProjection(const Node& node) const {
    if (!node.Is<op::MatMul>() || nest_.IsInside(node.operands[1])) return false;
    const Node& left = graph_[node.operands[0]];
    const auto* gather = left.As<op::Gather>();
    return gather != nullptr && gather->axis == 0 && !nest_.IsInside(left.operands[0]) &&
           graph_[left.operands[0]].shape[0] == loop_.passes && left.rank() < kMaxModelRank &&
           graph_[left.operands[1]].rank() == 0 && IsPassNumber(left.operands[1]);
  }

  // Whether the node asks if the pass's number is outside a range that holds them all, as the check
  // of an index does.
  bool IsNeverTrue(const Node& node) const {
    if (!Applies(node, {ScalarOp::kLess})) return false;
    const std::optional<double> high = SoleValue(graph_[node.operands[0]]);
    const std::optional<double> low = SoleValue(graph_[node.operands[1]]);
    return (low && *low <= 0 && IsPassNumber(node.operands[0])) ||
           (high && *high >= last_pass() && IsPassNumber(node.operands[1]));
  }

  int64_t StepsPerPass() const {
    const auto is_sum = [&](NodeId id) { return TermsOf(graph_, graph_[id]) > 1; };
    const bool is_light = loop_.body.size() <= kMostNodesOfLightBody &&
                          std::ranges::count_if(loop_.body, is_sum) <= kMostSumsOfLightBody;
    return is_light && loop_.passes >= 2 * kStepsPerPass ? kStepsPerPass : 1;
  }

 private:
  double last_pass() const { return static_cast<double>(loop_.passes - 1); }

  bool CountsPasses(CarriedValue value) const {
    const Node& next = graph_[value.next];
    return IsInteger(next.type) && SoleValue(graph_[graph_[value.current].operands[0]]) == 0 &&
           Applies(next, {ScalarOp::kAdd}) && next.operands[0] == value.current &&
           SoleValue(graph_[next.operands[1]]) == 1;
  }

  // Whether it is the constant 0, 1, 2, ... along its first axis, with a number for each pass.
  bool NumbersRows(const Node& node) const {
    const auto* constant = node.As<op::Constant>();
    return constant != nullptr && constant->tensor && node.type == ValueType::kInt &&
           node.shape[0] == loop_.passes &&
           std::ranges::equal(constant->tensor->As<int32_t>(), Consecutive(0, loop_.passes));
  }

  bool IsPassNumber(NodeId id) const {
    if (ElementCount(graph_[id].shape) != 1) return false;
    while (!IsCounter(id) && KeepsPassNumber(graph_[id])) id = graph_[id].operands[0];
    return IsCounter(id);
  }

  // Whether its first element is the pass's number if that of its first operand is.
  bool KeepsPassNumber(const Node& node) const {
    using enum ScalarOp;
    if (const auto* slice = node.As<op::Slice>()) return slice->start == Ints(node.rank(), 0);
    if (!Applies(node, {kMin, kMax})) {
      return node.Is<op::Reshape, op::Concat>() || Applies(node, {kToInt, kToLong});
    }
    const std::optional<double> limit = SoleValue(graph_[node.operands[1]]);
    return limit && (Applies(node, {kMax}) ? *limit <= 0 : *limit >= last_pass());
  }

  const Graph& graph_;
  const LoopNest& nest_;
  const GraphLoop& loop_;
  // By the body, the next pass and what is collected.
  std::map<NodeId, int> uses_;
  std::set<NodeId> counters_;
};

// By node of the old graph: the node of the new one.
using Counterparts = std::map<NodeId, NodeId>;

class LoopRebuilder {
 public:
  // `became` has the nodes before the loop's end.
  LoopRebuilder(const Graph& graph, const LoopNest& nest, const GraphLoop& loop, GraphBuilder& b,
                const std::vector<NodeId>& became)
      : graph_(graph), loop_(loop), counted_(graph, nest, loop), b_(b), became_(became) {
    for (const NodeId id : loop.collected) collected_.emplace_back(id, graph[id].operands[0]);
    for (const CarriedValue value : loop.carried) {
      if (const std::optional<NodeId> row = counted_.RowOf(value)) {
        collected_.emplace_back(value.current, *row);
      } else {
        (counted_.IsCounter(value.current) ? counters_ : carried_).push_back(value);
      }
    }
  }

  // Returns each op::Collected, and each carried value as it is after the loop.
  Counterparts Run() && {
    const std::string& origin = graph_[loop_.carried[0].current].origin;
    HoistProjections();
    b_.SetOrigin(origin);
    std::vector<NodeId> values;
    for (const CarriedValue value : carried_) {
      values.push_back(became_[graph_[value.current].operands[0].index]);
    }
    const int64_t steps = counted_.StepsPerPass();
    const int64_t passes = loop_.passes / steps;
    const auto body = [&](NodeId pass, std::vector<NodeId> next) {
      std::vector<NodeId> stacks =
          TakeSteps(Mul(b_, pass, static_cast<double>(steps)), steps, next);
      return PassValues{std::move(next), std::move(stacks)};
    };
    const LoopResults whole = b_.Loop(passes, b_.Scalar(1, ValueType::kBool), values, body);
    values = whole.finals;
    const NodeId done = b_.Integers({passes * steps}, {});
    const std::vector<NodeId> left = TakeSteps(done, loop_.passes % steps, values);

    Counterparts results;
    for (size_t i = 0; i < carried_.size(); ++i) results[carried_[i].current] = values[i];
    for (const CarriedValue counter : counters_) {
      const Node& node = graph_[counter.current];
      results[counter.current] =
          b_.Filled(static_cast<double>(loop_.passes), node.type, node.shape);
    }
    for (size_t i = 0; i < collected_.size(); ++i) {
      Shape shape = graph_[collected_[i].first].shape;
      shape[0] = passes * steps;
      const NodeId most = b_.Reshape(whole.collected[i], shape);
      shape[0] = loop_.passes % steps;
      results[collected_[i].first] =
          left.empty() ? most : b_.Concat({most, b_.Reshape(left[i], shape)}, 0);
    }
    return results;
  }

 private:
  // One product then serves all passes.
  void HoistProjections() {
    for (const NodeId id : loop_.body) {
      const Node& node = graph_[id];
      if (!counted_.IsProjection(node)) continue;
      const NodeId all = graph_[node.operands[0]].operands[0];
      if (ElementCount(node.shape) > kMaxElements / loop_.passes) continue;
      b_.SetOrigin(node.origin);
      projections_[id] = b_.MatMul(became_[all.index], became_[node.operands[1].index]);
    }
  }

  // Advances `values` by the old passes from `first` on. Returns a stack for each of `collected_`,
  // or nothing for no steps.
  std::vector<NodeId> TakeSteps(NodeId first, int64_t count, std::vector<NodeId>& values) {
    std::vector<std::vector<NodeId>> slices(count > 0 ? collected_.size() : 0);
    for (int64_t step = 0; step < count; ++step) {
      const Counterparts copy = CopyBody(Add(b_, first, static_cast<double>(step)), values);
      for (size_t i = 0; i < values.size(); ++i) values[i] = Find(copy, carried_[i].next);
      for (size_t i = 0; i < slices.size(); ++i) {
        slices[i].push_back(Find(copy, collected_[i].second));
      }
    }
    b_.SetOrigin(graph_[loop_.carried[0].current].origin);
    std::vector<NodeId> stacks;
    for (std::vector<NodeId>& parts : slices) stacks.push_back(Stack(b_, std::move(parts), 0));
    return stacks;
  }

  Counterparts CopyBody(NodeId number, const std::vector<NodeId>& values) {
    Counterparts copy;
    for (size_t i = 0; i < values.size(); ++i) copy[carried_[i].current] = values[i];
    for (const CarriedValue counter : counters_) {
      const Node& node = graph_[counter.current];
      copy[counter.current] = b_.Reshape(Cast(b_, number, node.type), node.shape);
    }
    for (const NodeId id : loop_.body) {
      const Node& node = graph_[id];
      b_.SetOrigin(node.origin);
      std::vector<NodeId> operands;
      for (const NodeId operand : node.operands) operands.push_back(Find(copy, operand));
      if (const auto hoisted = projections_.find(id); hoisted != projections_.end()) {
        copy[id] = b_.Gather(hoisted->second, number, 0);
      } else if (counted_.IsNeverTrue(node)) {
        copy[id] = b_.Filled(0, node.type, node.shape);
      } else {
        copy[id] = b_.Copy(node, std::move(operands));
      }
    }
    return copy;
  }

  NodeId Find(const Counterparts& copy, NodeId old) const {
    const auto found = copy.find(old);
    return found != copy.end() ? found->second : became_[old.index];
  }

  const Graph& graph_;
  const GraphLoop& loop_;
  const CountedLoop counted_;
  GraphBuilder& b_;
  const std::vector<NodeId>& became_;
  std::vector<CarriedValue> counters_;
  // The other values that stay carried.
  std::vector<CarriedValue> carried_;
  // A tensor with a row for each pass, and that row.
  std::vector<std::pair<NodeId, NodeId>> collected_;
  Counterparts projections_;
};

}  // namespace

absl::StatusOr<Graph> RebuildCountedLoops(Graph graph) {
  if (std::ranges::none_of(graph.nodes(), IsLoopPrimitive)) return graph;
  const LoopNest nest(graph);
  const auto ends_loop = [&](NodeId id) { return graph[id].Is<op::LoopEnd>(); };
  Counterparts results;
  return Rewrite(graph, [&](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    if (ends_loop(site.id) && !nest.IsInside(site.id)) {
      const GraphLoop& loop = nest.EndedBy(site.node);
      if (loop.condition || std::ranges::any_of(loop.body, ends_loop)) return std::nullopt;
      results.merge(LoopRebuilder(graph, nest, loop, b, site.became).Run());
    }
    const auto result = results.find(site.node.Is<op::Final>() ? site.node.operands[0] : site.id);
    return result != results.end() ? std::optional(result->second) : std::nullopt;
  });
}

}  // namespace kiln
