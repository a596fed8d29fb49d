#include "compiler/graph/ranges.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

using enum ScalarOp;

ValueRange Spanning(std::initializer_list<double> values) {
  return {std::min(values), std::max(values)};
}

ValueRange Union(ValueRange x, ValueRange y) { return Spanning({x.low, x.high, y.low, y.high}); }

ValueRange Product(ValueRange x, ValueRange y) {
  return Spanning({x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high});
}

double Magnitude(ValueRange x) { return std::max(-x.low, x.high); }

ValueRange OfTerms(ScalarOp op, ValueRange x, int64_t terms) {
  if (op == kAdd) return Product(x, {1, static_cast<double>(terms)});
  if (op == kMul) return x.IsWithin(-1, 1) ? ValueRange{-1, 1} : ValueRange();
  return x;
}

// A window in the padding has no terms, and gives what a reduction starts from.
ValueRange OfPool(const op::Pool& pool, ValueRange x, int64_t terms) {
  const ValueRange range = OfTerms(pool.op, x, terms);
  const double start = Identity(pool.op, ValueType::kInt);
  const bool is_padded =
      std::ranges::max(pool.window.pad_before) > 0 || std::ranges::max(pool.window.pad_after) > 0;
  return is_padded ? Union(range, {start, start}) : range;
}

ValueRange OfPortType(DataType type) {
  using enum DataType;
  if (type == kInt64 || type == kUint64) return {};
  const double count = std::ldexp(1.0, 8 * SizeOf(type));
  if (type == kUint8 || type == kUint16 || type == kUint32) return {0, count - 1};
  return {-count / 2, count / 2 - 1};
}

template <typename T>
ValueRange OfElements(std::span<const T> elements) {
  if (elements.empty()) return {0, 0};
  const auto [low, high] = std::ranges::minmax(elements);
  return {static_cast<double>(low), static_cast<double>(high)};
}

ValueRange OfNode(const Graph& graph, const Node& node, const std::vector<ValueRange>& ranges) {
  if (const Encoding encoding = EncodingOf(node); IsInteger(encoding)) {
    const double least = LeastOf(encoding);
    return {least, least + (1 << BitsOf(encoding)) - 1};
  }
  if (const auto* constant = node.As<op::Constant>()) {
    const Tensor& tensor = *constant->tensor;
    return node.type == ValueType::kLong ? OfElements(tensor.As<int64_t>())
                                         : OfElements(tensor.As<int32_t>());
  }
  if (node.operands.empty() || node.Is<op::Carried>()) return {};
  if (const auto* pass = node.As<op::Pass>()) return {0, static_cast<double>(pass->passes)};
  const Node& first = graph[node.operands[0]];
  ValueRange x = ranges[node.operands[0].index];
  const ValueRange y = ranges[node.operands.back().index];
  if (const auto* map = node.As<op::Map>()) {
    if (map->op == kSelect) return Union(ranges[node.operands[1].index], y);
    return IsReal(first.type) ? ValueRange() : RangeOfMap(map->op, x, y);
  }
  if (const auto* search = node.As<op::Search>()) {
    return {search->is_exact ? kNotFound : 0.0, static_cast<double>(first.shape.back())};
  }
  if (node.Is<op::Suppress>()) return {-1, static_cast<double>(first.shape[1])};
  if (const auto* slice = node.As<op::Slice>()) return Union(x, {slice->fill, slice->fill});
  if (const auto* scan = node.As<op::Scan>()) return OfTerms(scan->op, x, TermsOf(graph, node));
  if (const auto* reduce = node.As<op::Reduce>()) {
    return OfTerms(reduce->op, x, TermsOf(graph, node));
  }
  if (const auto* pool = node.As<op::Pool>()) return OfPool(*pool, x, TermsOf(graph, node));
  if (node.Is<op::Conv, op::MatMul>()) {
    return Union(OfTerms(kAdd, Product(x, y), TermsOf(graph, node)), {0, 0});
  }
  if (node.Is<op::Concat>()) {
    for (const NodeId part : node.operands) x = Union(x, ranges[part.index]);
  }
  return x;
}

// Any result that may have wrapped, or whose bounds were rounded, can be anything.
ValueRange Wrapped(ValueRange range, ValueType type) {
  if (type == ValueType::kInt) return range.FitsInt() ? range : ValueRange{-0x1p31, 0x1p31 - 1};
  return range.IsWithin(-0x1p52, 0x1p52) ? range : ValueRange();
}

}  // namespace

ValueRange RangeOfMap(ScalarOp op, ValueRange x, ValueRange y) {
  // clang-format off
  switch (op) {
    case kToInt: case kToLong: return x;
    case kNeg: return {-x.high, -x.low};
    case kAbs: return {0, Magnitude(x)};
    case kSign: return {-1, 1};
    case kNot: return {-x.high - 1, -x.low - 1};
    case kAdd: return {x.low + y.low, x.high + y.high};
    case kSub: return {x.low - y.high, x.high - y.low};
    case kMul: return Product(x, y);
    case kMin: return {std::min(x.low, y.low), std::min(x.high, y.high)};
    case kMax: return {std::max(x.low, y.low), std::max(x.high, y.high)};
    case kDiv: return {x.low >= 0 && y.low >= 0 ? 0 : -Magnitude(x), Magnitude(x)};
    case kRem: return {x.low >= 0 ? 0 : -Magnitude(y), Magnitude(y)};
    case kShiftRight: case kRoundedShift: return Union(x, {0, 0});
    case kAnd: if (x.low >= 0) return {0, x.high}; return y.low >= 0 ? ValueRange{0, y.high} : ValueRange();
    case kOr: case kXor: return x.low >= 0 && y.low >= 0 ? ValueRange{0, x.high + y.high} : ValueRange();
    default: return {};
  }
  // clang-format on
}

std::vector<ValueRange> FindValueRanges(const Graph& graph) {
  std::vector<ValueRange> ranges;
  ExtendValueRanges(graph, ranges);
  return ranges;
}

void ExtendValueRanges(const Graph& graph, std::vector<ValueRange>& ranges) {
  const int first = static_cast<int>(ranges.size());
  ranges.resize(graph.size());
  for (const Port& input : graph.inputs()) {
    if (input.node.index >= first) ranges[input.node.index] = OfPortType(input.type);
  }
  for (int i = first; i < graph.size(); ++i) {
    const Node& node = graph.nodes()[i];
    if (node.type == ValueType::kBool) {
      ranges[i] = {0, 1};
    } else if (IsInteger(node.type)) {
      const ValueRange range = node.Is<op::Input>() ? ranges[i] : OfNode(graph, node, ranges);
      ranges[i] = Wrapped(range, node.type);
    }
  }
}

}  // namespace kiln
