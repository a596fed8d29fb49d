#include "compiler/graph/sizes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/rows.h"
#include "plan_format/plan/expected_output.h"

namespace kiln {
namespace {

using enum ScalarOp;

// Shapes, and lists of two numbers for each axis.
constexpr int64_t kMostElements = int64_t{4} * kMaxRank;
// Beyond it, a value is a variable of its own.
constexpr int kDeepest = 64;

ValueRange RangeOf(const Size& size) {
  return {static_cast<double>(size.min()), static_cast<double>(size.max())};
}

// Whether a size of that type has been neither saturated, wrapped nor rounded.
bool IsExact(ValueRange range, ValueType type) {
  if (IsReal(type)) return range.IsWithin(-0x1p24, 0x1p24);
  return type == ValueType::kLong ? range.IsWithin(1 - 0x1p31, 0x1p31 - 2) : range.FitsInt();
}

std::optional<Size> Decided(bool is_true, bool is_false) {
  if (is_true || is_false) return is_true ? 1 : 0;
  return std::nullopt;
}

std::optional<Sizes> OfConstant(const Node& node, const Tensor& tensor) {
  Sizes sizes;
  for (int64_t i = 0; i < ElementCount(node.shape); ++i) {
    const double value = ElementOf(tensor, i);
    if (IsReal(node.type) && (value != std::trunc(value) || !IsExact({value, value}, node.type))) {
      return std::nullopt;
    }
    sizes.emplace_back(SaturateToInt(value));
  }
  return sizes;
}

// The same view of the elements' numbers says where each came from.
std::optional<Sizes> OfView(const Graph& graph, Node view, const std::vector<Sizes>& operands) {
  Sizes pool = {0};
  if (auto* slice = std::get_if<op::Slice>(&view.primitive)) {
    if (slice->fill != SaturateToInt(slice->fill)) return std::nullopt;
    pool[0] = SaturateToInt(std::exchange(slice->fill, 0));
  }
  std::vector<Argument> arguments;
  std::vector<std::vector<int32_t>> numbers(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool is_index = view.Is<op::Gather>() && i == 1;
    for (const Size& size : operands[i]) {
      if (is_index && !size.is_constant()) return std::nullopt;
      numbers[i].push_back(static_cast<int32_t>(is_index ? size.constant() : std::ssize(pool)));
      pool.push_back(size);
    }
    arguments.push_back({ValueType::kInt, graph[view.operands[i]].shape,
                         reinterpret_cast<const uint8_t*>(numbers[i].data())});
  }
  view.type = ValueType::kInt;
  const Tensor sources = EvaluateNode(view, arguments);
  Sizes sizes;
  for (const int32_t source : sources.As<int32_t>()) sizes.push_back(pool[source]);
  return sizes;
}

// The element of an operand that broadcasts to that of the node.
int64_t BroadcastPosition(int64_t position, const Shape& shape, const Shape& operand) {
  const Ints strides = BroadcastStrides(operand);
  int64_t source = 0;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    source += position % shape[axis] % operand[axis] * strides[axis];
  }
  return source;
}

}  // namespace

std::optional<Ints> AsConstants(const Sizes& sizes) {
  Ints numbers;
  for (const Size& size : sizes) {
    if (!size.is_constant()) return std::nullopt;
    numbers.push_back(size.constant());
  }
  return numbers;
}

int64_t ExtentFor(const Size& size) {
  return size.is_constant() ? size.constant() : std::max<int64_t>(size.max(), 2);
}

Shape ShapeFor(const Sizes& sizes) {
  Shape shape(sizes.size());
  std::ranges::transform(sizes, shape.begin(), ExtentFor);
  return shape;
}

std::optional<Size> ApplyExactly(ScalarOp op, const Size& x, const Size& y) {
  const Size gap = y - x;
  const bool divides = x.min() >= 0 && y.is_constant() && y.constant() > 0;
  const bool is_min = op == kMin;
  switch (op) {
    case kNeg:
      return x * -1;
    case kAdd:
      return x + y;
    case kSub:
      return x - y;
    case kMul:
      if (!x.is_constant() && !y.is_constant()) return std::nullopt;
      return x.is_constant() ? y * x.constant() : x * y.constant();
    case kDiv:
      return divides ? std::optional(x / y.constant()) : std::nullopt;
    case kRem:
      return divides ? std::optional(x % y.constant()) : std::nullopt;
    case kMin:
    case kMax:
      if (gap.min() >= 0 || gap.max() <= 0) return (gap.min() >= 0) == is_min ? x : y;
      if (!y.is_constant()) return x.is_constant() ? ApplyExactly(op, y, x) : std::nullopt;
      return is_min ? Clamp(x, x.min(), y.constant()) : Clamp(x, y.constant(), x.max());
    case kLess:
      return Decided(gap.min() > 0, gap.max() <= 0);
    case kLessEqual:
      return Decided(gap.min() >= 0, gap.max() < 0);
    case kEqual:
      return Decided(gap == 0, gap.min() > 0 || gap.max() < 0);
    default:
      return std::nullopt;
  }
}

bool SizeTracker::Reaches(const Graph& graph, const Node& node) const {
  return !known_.empty() && std::ranges::any_of(node.operands, [&](NodeId operand) {
    return known_.contains(operand) && !graph[operand].Is<op::Constant>();
  });
}

std::optional<Sizes> SizeTracker::Follow(const Graph& graph, NodeId id, int depth) {
  const Node& node = graph[id];
  const int64_t count = ElementCount(node.shape);
  if (count > kMostElements) return std::nullopt;
  if (node.Is<op::Constant>()) return OfConstant(node, *EvaluateConstant(graph, node));
  if (const auto known = known_.find(id); known != known_.end()) return known->second;
  std::optional<Sizes> sizes = depth < kDeepest ? Derive(graph, id, depth) : std::nullopt;
  if (!sizes && !IsReal(node.type)) {
    sizes.emplace();
    for (int64_t i = 0; i < count; ++i) sizes->push_back(Unknown(graph, {id, i}));
  }
  return known_[id] = std::move(sizes);
}

std::optional<Sizes> SizeTracker::Derive(const Graph& graph, NodeId id, int depth) {
  const Node& node = graph[id];
  if (!node.Is<op::Map, op::Reshape, op::Transpose, op::Slice, op::Concat, op::Gather>()) {
    return std::nullopt;
  }
  std::vector<Sizes> operands;
  for (const NodeId operand : node.operands) {
    std::optional<Sizes> sizes = Follow(graph, operand, depth + 1);
    if (!sizes) return std::nullopt;
    operands.push_back(*std::move(sizes));
  }
  const auto* map = node.As<op::Map>();
  if (map == nullptr) return OfView(graph, node, operands);
  Sizes sizes;
  for (int64_t i = 0; i < ElementCount(node.shape); ++i) {
    Sizes elements;
    for (size_t k = 0; k < operands.size(); ++k) {
      elements.push_back(
          operands[k][BroadcastPosition(i, node.shape, graph[node.operands[k]].shape)]);
    }
    const std::optional<Size> size = Apply(graph, {id, i}, map->op, elements);
    if (!size && IsReal(node.type)) return std::nullopt;
    sizes.push_back(size ? *size : Unknown(graph, {id, i}));
  }
  return sizes;
}

std::optional<Size> SizeTracker::Apply(const Graph& graph, Element result, ScalarOp op,
                                       const Sizes& operands) {
  const Node& node = graph[result.node];
  const ValueType type = graph[node.operands.back()].type;
  const Size& x = operands.front();
  const Size& y = operands.back();
  if (op == kToLong) return x;
  if (op == kSelect) {
    return x.is_constant() ? std::optional(x.constant() != 0 ? operands[1] : y) : std::nullopt;
  }
  if (!IsExact(RangeOf(x), type) || !IsExact(RangeOf(y), type) || (IsReal(type) && op == kDiv)) {
    return std::nullopt;
  }
  if (op == kToBool) return Decided(x.min() > 0 || x.max() < 0, x == 0);
  const bool keeps = IsAmong(op, {kToInt, kToFloat, kToDouble, kFloor, kCeil, kRound});
  if (const std::optional<Size> size = keeps ? x : ApplyExactly(op, x, y)) {
    return IsExact(RangeOf(*size), node.type) ? size : std::nullopt;
  }
  if (!IsAmong(op, {kMul, kDiv, kRem, kMin, kMax})) return std::nullopt;
  const ValueRange range = RangeOfMap(op, RangeOf(x), RangeOf(y));
  if (!IsExact(range, node.type) || IsReal(node.type)) return std::nullopt;
  // Named after what it is made of, so that it is the same size wherever it is computed.
  std::array hashes = {x.Hash(), y.Hash()};
  if (op != kDiv && op != kRem) std::ranges::sort(hashes);
  return Variable(absl::StrCat(Name(op), " ", hashes[0], " ", hashes[1]), range, result);
}

Size SizeTracker::Unknown(const Graph& graph, Element element) {
  ExtendValueRanges(graph, ranges_);
  return Variable(absl::StrCat(element.node.index, " ", element.position),
                  ranges_[element.node.index], element);
}

Size SizeTracker::Variable(const std::string& name, ValueRange range, Element source) {
  sources_.try_emplace(name, source);
  return Size::Variable(name, SaturateToInt(range.low), SaturateToInt(range.high));
}

}  // namespace kiln
