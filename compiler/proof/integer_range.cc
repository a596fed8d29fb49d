#include "compiler/proof/integer_range.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "compiler/graph/constants.h"

namespace kiln {
namespace {

// Positions, counts and sizes. Far larger ones would leave nothing of a sine or a softmax.
constexpr int64_t kLargestAsFloat = 1000;
// A comparison with more than this guards a conversion, and says nothing of the usual values.
constexpr double kLargestThreshold = 1 << 24;

IntegerRange WholeRange(DataType type) {
  if (type == DataType::kBool) return {0, 1};
  const bool is_signed = type == DataType::kInt8 || type == DataType::kInt16 ||
                         type == DataType::kInt32 || type == DataType::kInt64;
  const int bits = std::min(8 * SizeOf(type) - (is_signed ? 1 : 0), 31);
  return {0, (int64_t{1} << bits) - 1, is_signed};
}

// The largest element of a constant, also behind views.
std::optional<double> LargestOf(const Graph& graph, NodeId id) {
  while (graph[id].Is<op::Reshape, op::Transpose, op::Slice>()) id = graph[id].operands[0];
  const Node& node = graph[id];
  if (!node.Is<op::Constant, op::Dequantize>() || ElementCount(node.shape) == 0)
    return std::nullopt;
  double largest = -HUGE_VAL;
  const bool is_known = AllParts(AsConstant(graph, node), [&](const Tensor& part) {
    const absl::StatusOr<Tensor> wide = Convert(part, DataType::kFloat64);
    if (wide.ok()) largest = std::max(largest, std::ranges::max(wide->As<double>()));
    return wide.ok();
  });
  return is_known ? std::optional(largest) : std::nullopt;
}

}  // namespace

struct IntegerRanges::Uses {
  // Of the shortest axis that it indexes.
  std::optional<int64_t> extent;
  // The largest constant that it is compared with or limited to.
  int64_t threshold = 0;
  // 1 - x is all but proof of a mask. A test for 0 or 1, or a product with floats, is a hint.
  bool is_inverted = false;
  bool selects = false;
  bool is_computed_with = false;
  bool becomes_float = false;
};

IntegerRanges::IntegerRanges(const Graph& graph) : graph_(graph), users_(graph.size()) {
  for (int i = 0; i < graph.size(); ++i) {
    for (const NodeId operand : graph.nodes()[i].operands) users_[operand.index].push_back({i});
  }
}

IntegerRange IntegerRanges::Of(NodeId id, DataType type) const {
  Uses uses;
  std::set<NodeId> seen = {id};
  for (std::vector<NodeId> pending = {id}; !pending.empty();) {
    const NodeId value = pending.back();
    pending.pop_back();
    for (const NodeId user : users_[value.index]) {
      if (NoteUse(graph_[user], value, uses) && seen.insert(user).second) pending.push_back(user);
    }
  }
  const IntegerRange whole = WholeRange(type);
  const auto up_to = [&](int64_t most) { return IntegerRange{0, std::min(most, whole.most)}; };
  if (uses.extent && !uses.is_inverted) return up_to(std::max<int64_t>(*uses.extent - 1, 0));
  // Pictures, sound and quantised values fill their types.
  if (SizeOf(type) <= 2 && !uses.is_inverted) return whole;
  if (uses.is_inverted || (uses.selects && !uses.is_computed_with && uses.threshold <= 1))
    return up_to(1);
  if (uses.threshold > 1) return up_to(uses.threshold + uses.threshold / 4 + 1);
  return uses.becomes_float ? up_to(kLargestAsFloat) : whole;
}

bool IntegerRanges::NoteUse(const Node& user, NodeId operand, Uses& uses) const {
  if (const auto* map = user.As<op::Map>()) return NoteMap(user, map->op, operand, uses);
  if (const auto* gather = user.As<op::Gather>(); gather && operand == user.operands[1]) {
    const int64_t extent = graph_[user.operands[0]].shape[gather->axis];
    uses.extent = std::min(extent, uses.extent.value_or(extent));
    return false;
  }
  uses.is_computed_with |= user.Is<op::Conv, op::MatMul, op::Pool>();
  return user.Is<op::Reshape, op::Transpose, op::Slice, op::Concat, op::Gather>();
}

bool IntegerRanges::NoteMap(const Node& user, ScalarOp op, NodeId operand, Uses& uses) const {
  using enum ScalarOp;
  const bool is_float = IsFloat(HostTypeOf(user.type));
  const NodeId other =
      user.operands.front() == operand ? user.operands.back() : user.operands.front();
  const std::optional<double> constant = LargestOf(graph_, other);
  if (op == kLess || op == kLessEqual || op == kEqual || op == kMin) {
    if (constant && *constant > 0 && *constant <= kLargestThreshold)
      uses.threshold = std::max(uses.threshold, static_cast<int64_t>(*constant));
    uses.selects |= op == kEqual && (constant == 0 || constant == 1);
    return op == kMin && !is_float;
  }
  if (op == kToBool || (op == kMul && is_float && !constant)) {
    uses.selects = true;
    return false;
  }
  if (op == kSub && constant == 1 && operand == user.operands[1]) {
    uses.is_inverted = true;
    return false;
  }
  if (user.operands.size() == 1 && user.type != graph_[operand].type) {
    uses.becomes_float |= is_float;
    return user.type != ValueType::kBool;
  }
  uses.is_computed_with |= op != kSelect;
  // Any value is as good as another where only a remainder or some bits are kept.
  return !is_float && user.type != ValueType::kBool && op != kRem && op != kDiv && op != kAnd &&
         op != kShiftRight && op != kRoundedShift;
}

}  // namespace kiln
