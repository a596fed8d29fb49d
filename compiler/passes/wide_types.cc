#include <algorithm>
#include <cmath>

#include "compiler/graph/ranges.h"
#include "compiler/lowering/math.h"
#include "compiler/passes/long_arithmetic.h"
#include "compiler/passes/passes.h"

namespace kiln {
namespace {

using enum ScalarOp;
using enum ValueType;

bool IsWide(const Node& node) { return node.type == kLong || node.type == kDouble; }

bool IsFloatValue(double value) { return std::isnan(value) || static_cast<float>(value) == value; }

class Narrower {
 public:
  explicit Narrower(const Graph& graph) : graph_(graph), ranges_(FindValueRanges(graph)) {}

  absl::StatusOr<Graph> Run() && {
    for (NodeId id = {0}; id.index < graph_.size() && b_.ok(); ++id.index) {
      b_.SetOrigin(graph_[id].origin);
      became_.push_back(Narrow(id));
    }
    if (!b_.ok()) return b_.status();
    for (const Port& port : graph_.outputs()) AddOutput(port);
    for (const auto [current, next] : graph_.states()) {
      b_.UpdateState(Of(current).node, Exact(next));
      if (graph_[current].type == kLong) b_.UpdateState(Of(current).high, Of(next).high);
    }
    if (const std::optional<GraphChecks>& checks = graph_.checks()) {
      b_.AdoptChecks({Of(checks->failed).node, checks->messages});
    }
    b_.AdoptDimensions(graph_.dimensions());
    return std::move(b_).Finish();
  }

 private:
  // What a node became.
  struct Narrowed {
    NodeId node;
    // Of a long, whose low word is `node`. Most are never used, and so are dropped.
    NodeId high;
    // Whether `node` is only the float that is nearest to a double.
    bool is_rounded = false;
  };

  const Narrowed& Of(NodeId id) const { return became_[id.index]; }
  Pair PairOf(NodeId id) const { return {Of(id).node, Of(id).high}; }
  static Narrowed From(Pair pair) { return {pair.low, pair.high}; }

  NodeId RefuseDouble() {
    return b_.Fail("the dtype float64 is not supported where float32 would give other results",
                   absl::StatusCode::kUnimplemented);
  }

  NodeId Exact(NodeId id) { return Of(id).is_rounded ? RefuseDouble() : Of(id).node; }

  std::vector<NodeId> Operands(const Node& node) const {
    std::vector<NodeId> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.push_back(Of(operand).node);
    return operands;
  }

  bool HasOperand(const Node& node, ValueType type) const {
    return std::ranges::any_of(node.operands, [&](NodeId id) { return graph_[id].type == type; });
  }

  Narrowed Narrow(NodeId id) {
    const Node& node = graph_[id];
    if (node.Is<op::Input, op::State>()) return AddSource(node);
    if (node.Is<op::LoopEnd>()) return {EndLoop(node)};
    if (node.type == kDouble || HasOperand(node, kDouble)) return NarrowDouble(node);
    if (node.type != kLong && !HasOperand(node, kLong)) return {b_.Copy(node, Operands(node))};
    if (NeedsOnlyInts(id)) {
      const NodeId low = b_.Copy(node, Operands(node));
      return node.type == kLong ? From(longs_.Extend(low)) : Narrowed{low};
    }
    if (node.type != kLong) {
      const ScalarOp op = std::get<op::Map>(node.primitive).op;
      return {longs_.Convert(op, PairOf(node.operands[0]), PairOf(node.operands.back()))};
    }
    const Pair pair = ComputePair(node);
    return From(ranges_[id.index].FitsInt() ? longs_.Extend(pair.low) : pair);
  }

  Narrowed AddSource(const Node& node) {
    const ValueType type = node.type == kLong ? kInt : node.type == kDouble ? kFloat : node.type;
    if (const auto* wide = node.As<op::State>()) {
      const std::string& name = wide->shared_name;
      const auto part = [&](const char* which) {
        return b_.State(type, node.shape, name.empty() ? name : which + name, wide->cache);
      };
      const NodeId state = part("");
      return {state, node.type == kLong ? part("high words of ") : state};
    }
    const Port& port = graph_.inputs()[inputs_++];
    const NodeId input = b_.Input(port.name, port.type, type, node.shape);
    if (node.type == kLong) return From(longs_.FromWords(input, b_.InputHighWords()));
    return {.node = input, .is_rounded = node.type == kDouble};
  }

  // A long is carried as two ints.
  NodeId EndLoop(const Node& end) {
    std::vector<NodeId> pairs;
    for (size_t i = 0; i < end.operands.size(); i += 2) {
      const NodeId current = end.operands[i];
      const NodeId next = end.operands[i + 1];
      pairs.insert(pairs.end(), {Of(current).node, Exact(next)});
      if (graph_[current].type == kLong)
        pairs.insert(pairs.end(), {Of(current).high, Of(next).high});
    }
    return b_.Copy(end, std::move(pairs));
  }

  void AddOutput(Port port) {
    const NodeId old = port.node;
    b_.SetOrigin("output '" + port.name + "'");
    port.node = Exact(old);
    if (graph_[old].type == kLong && !ranges_[old.index].FitsInt()) {
      port.high = longs_.HighOfWords(PairOf(old));
    }
    b_.Output(std::move(port));
  }

  // Whether the same primitive on the low words gives the same values.
  bool NeedsOnlyInts(NodeId id) const {
    const Node& node = graph_[id];
    const auto fits = [&](NodeId each) {
      return graph_[each].type != kLong || ranges_[each.index].FitsInt();
    };
    if (node.operands.empty() || !fits(id) || !std::ranges::all_of(node.operands, fits))
      return false;
    if (Applies(node, {kShiftLeft, kShiftRight})) {
      return ranges_[node.operands[1].index].IsWithin(0, 31);
    }
    return !Applies(node, {kToLong});
  }

  Pair ComputePair(const Node& node) {
    if (node.Is<op::Constant>()) {
      const NodeId whole = b_.Copy(node, {});
      return {Cast(b_, whole, kInt), Cast(b_, Binary(b_, kShiftRight, whole, 32), kInt)};
    }
    const NodeId first = node.operands[0];
    if (const auto* map = node.As<op::Map>()) {
      const Pair last = PairOf(node.operands.back());
      if (map->op == kSelect) return longs_.Select(Of(first).node, PairOf(node.operands[1]), last);
      if (map->op != kToLong) return longs_.Apply(map->op, PairOf(first), last);
      return graph_[first].type == kFloat ? longs_.Truncate(last.low) : longs_.Extend(last.low);
    }
    if (node.Is<op::Reduce, op::Scan>())
      return longs_.Combine(node, PairOf(first), TermsOf(graph_, node));
    return MovePair(node);
  }

  Pair MovePair(const Node& view) {
    std::vector<NodeId> highs;
    highs.reserve(view.operands.size());
    for (const NodeId id : view.operands) {
      highs.push_back(graph_[id].type == kLong ? Of(id).high : Of(id).node);
    }
    const auto* slice = view.As<op::Slice>();
    if (slice == nullptr) return {b_.Copy(view, Operands(view)), b_.Copy(view, highs)};
    const auto move = [&](NodeId word, int32_t fill) {
      return b_.Slice(word, slice->start, slice->step, view.shape, fill);
    };
    const int64_t fill = SaturateToLong(slice->fill);
    return {move(Of(view.operands[0]).node, static_cast<int32_t>(fill)),
            move(highs[0], static_cast<int32_t>(fill >> 32))};
  }

  // Rounding commutes with moving, choosing and negating values. Some more is exact on doubles that
  // are floats, and one step of arithmetic on them rounds to the same float either way. All else
  // needs digits that a float lacks.
  Narrowed NarrowDouble(const Node& node) {
    if (const auto* constant = node.As<op::Constant>()) {
      return {.node = Cast(b_, b_.Copy(node, {}), kFloat),
              .is_rounded = !std::ranges::all_of(constant->tensor->As<double>(), IsFloatValue)};
    }
    const NodeId first = node.operands[0];
    bool is_rounded =
        std::ranges::any_of(node.operands, [&](NodeId id) { return Of(id).is_rounded; });
    if (const auto* slice = node.As<op::Slice>()) is_rounded |= !IsFloatValue(slice->fill);
    std::optional<ScalarOp> op;
    if (const auto* map = node.As<op::Map>()) op = map->op;
    if (const auto* reduce = node.As<op::Reduce>()) op = reduce->op;
    if (const auto* scan = node.As<op::Scan>()) op = scan->op;

    if (op == kToDouble) return ToDouble(first);
    if (op == kToFloat) return {Of(first).node};
    if (op == kToLong) return From(longs_.Truncate(Exact(first)));
    if (!is_rounded && Applies(node, {kAdd, kSub, kMul, kDiv, kSqrt})) {
      return {.node = b_.Copy(node, Operands(node)), .is_rounded = true};
    }
    const bool commutes = !op || IsAmong(*op, {kSelect, kNeg, kAbs, kMin, kMax, kIsNan});
    if (!commutes && (is_rounded || !IsAmong(*op, {kSign, kFloor, kCeil, kRound, kToInt, kToBool,
                                                   kLess, kLessEqual, kEqual}))) {
      return {RefuseDouble()};
    }
    return {.node = b_.Copy(node, Operands(node)),
            .is_rounded = is_rounded && node.type == kDouble};
  }

  Narrowed ToDouble(NodeId x) {
    const ValueType type = graph_[x].type;
    const ValueRange range = ranges_[x.index];
    return {.node = type == kLong && !range.FitsInt() ? longs_.Convert(kToFloat, PairOf(x), {})
                                                      : Cast(b_, Of(x).node, kFloat),
            .is_rounded = IsInteger(type) && !range.IsWithin(-0x1p24, 0x1p24)};
  }

  const Graph& graph_;
  const std::vector<ValueRange> ranges_;
  GraphBuilder b_;
  LongArithmetic longs_{b_};
  std::vector<Narrowed> became_;
  size_t inputs_ = 0;
};

}  // namespace

absl::StatusOr<Graph> NarrowWideTypes(Graph graph) {
  if (std::ranges::none_of(graph.nodes(), IsWide)) return graph;
  return Narrower(graph).Run();
}

}  // namespace kiln
