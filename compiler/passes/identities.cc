#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/constants.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

using enum ScalarOp;

// For each node, whether an error in its last bit can change a later result by a whole step, as in
// floor(x / 41). The search ends at sums of many terms, which are not exact anyway.
std::vector<bool> FindExactNodes(const Graph& graph) {
  std::vector<bool> exact(graph.size());
  for (int i = graph.size() - 1; i >= 0; --i) {
    const Node& node = graph.nodes()[i];
    // The next pass of a loop may do anything with what it is handed.
    const bool steps = node.Is<op::LoopEnd>() || Applies(node, {kFloor, kCeil, kRound, kToInt, kRem,
                                                                kLess, kLessEqual, kEqual});
    if (!steps && (!exact[i] || node.Is<op::Conv, op::MatMul>())) continue;
    for (const NodeId operand : node.operands) exact[operand.index] = true;
  }
  return exact;
}

// Whether `x op value` is x.
bool IsNeutral(ScalarOp op, ValueType type, double value) {
  if (IsAmong(op, {kAdd, kMul, kMin, kMax})) return value == Identity(op, type);
  if (op == kAnd) return value == (type == ValueType::kBool ? 1 : -1);
  if (IsAmong(op, {kDiv, kPow})) return value == 1;
  return IsAmong(op, {kSub, kOr, kXor, kShiftLeft, kShiftRight, kRoundedShift}) && value == 0;
}

std::optional<NodeId> CheaperPower(GraphBuilder& b, NodeId x, double exponent) {
  if (exponent == 2) return Square(b, x);
  if (exponent == 3) return Mul(b, Square(b, x), x);
  if (exponent == 4) return Square(b, Square(b, x));
  if (exponent == 0.5) return Sqrt(b, x);
  if (exponent == -0.5) return Rsqrt(b, x);
  if (exponent == -1) return Div(b, 1, x);
  return std::nullopt;
}

// Whether multiplying by the reciprocals can stand for dividing. A tensor of several values may be
// stored as halves, so its reciprocals must be normal halves.
bool HasReciprocals(const Node& divisors, bool exactly) {
  const float limit = ElementCount(divisors.shape) == 1 ? 0x1p100F : 0x1p14F;
  const auto has_one = [&](float value) {
    const float size = std::fabs(value);
    int exponent = 0;
    return size <= limit && size >= 1 / limit && (!exactly || std::frexp(size, &exponent) == 0.5F);
  };
  return AllParts(
      divisors, [&](const Tensor& part) { return std::ranges::all_of(part.As<float>(), has_one); });
}

class Identities {
 public:
  explicit Identities(const Graph& graph) : exact_(FindExactNodes(graph)) {}

  std::optional<NodeId> operator()(GraphBuilder& b, const Site& site) {
    const auto* map = site.node.As<op::Map>();
    if (map == nullptr) return std::nullopt;
    std::vector<NodeId> operands = site.operands;
    for (NodeId& operand : operands) operand = WithoutBroadcast(b, operand);
    if (IsAmong(map->op, {kAdd, kMul, kMin, kMax, kEqual, kAnd, kOr, kXor}) &&
        b.IsConstant(operands[0])) {
      std::swap(operands[0], operands[1]);
    }
    const std::optional<NodeId> cheaper = Cheaper(b, map->op, operands, exact_[site.id.index]);
    if (!cheaper && operands == site.operands) return std::nullopt;
    const NodeId result = cheaper ? *cheaper : b.Map(map->op, std::move(operands));
    return b.node(result).shape == site.node.shape ? result
                                                   : BroadcastTo(b, result, site.node.shape);
  }

 private:
  // The smallest node at hand that broadcasts to `x`.
  NodeId WithoutBroadcast(GraphBuilder& b, NodeId x) {
    if (b.IsConstant(x)) {
      const auto [known, is_new] = shrunk_.try_emplace(x.index);
      if (is_new) known->second = b.ShrinkIfUniform(x);
      return known->second;
    }
    const Node& node = b.node(x);
    const auto* slice = node.As<op::Slice>();
    if (slice == nullptr) return x;
    const Shape& source = b.node(node.operands[0]).shape;
    for (int axis = 0; axis < node.rank(); ++axis) {
      const bool is_whole = slice->step[axis] == 1 && source[axis] == node.shape[axis];
      const bool repeats = slice->step[axis] == 0 && source[axis] == 1;
      if (slice->start[axis] != 0 || !(is_whole || repeats)) return x;
    }
    return node.operands[0];
  }

  static std::optional<NodeId> Cheaper(GraphBuilder& b, ScalarOp op,
                                       const std::vector<NodeId>& operands, bool exact) {
    const NodeId x = operands.front();
    const NodeId y = operands.back();
    if (IsAmong(op, {kNeg, kNot}) && Applies(b.node(x), {op})) return b.node(x).operands[0];
    if (op == kSelect) {
      const std::optional<double> condition = SoleValue(b.node(x));
      if (condition) return *condition != 0 ? operands[1] : y;
    }
    if (operands.size() != 2) return std::nullopt;
    if (op == kDiv && !exact && SoleValue(b.node(x)) == 1 && Applies(b.node(y), {kSqrt})) {
      return Rsqrt(b, b.node(y).operands[0]);
    }
    if (const std::optional<double> value = SoleValue(b.node(y))) {
      if (IsNeutral(op, b.type(y), *value)) return x;
      if (op == kPow) return CheaperPower(b, x, *value);
    }
    if (!b.IsConstant(y) || IsPacked(b.node(y)) || b.type(y) != ValueType::kFloat)
      return std::nullopt;
    if (op == kSub) return Add(b, x, Neg(b, y));
    if (op == kDiv && HasReciprocals(b.node(y), exact)) return Mul(b, x, Div(b, 1, y));
    return std::nullopt;
  }

  std::vector<bool> exact_;
  absl::flat_hash_map<int32_t, NodeId> shrunk_;
};

}  // namespace

absl::StatusOr<Graph> ApplyIdentities(Graph graph) {
  const Rule rule = Identities(graph);
  return Rewrite(std::move(graph), rule);
}

}  // namespace kiln
