// The builder's primitives that compute.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/graph/bounded.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/limits.h"

namespace kiln {
namespace {

constexpr int kMaxSpatialAxes = 3;

absl::Status CheckFloat(const char* what, ValueType type) {
  if (type == ValueType::kFloat) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat(what, " needs float values, not the dtype ", Name(type)));
}

absl::Status CheckFloatsOrInts(const char* what, ValueType first, ValueType second) {
  if (first == ValueType::kInt && second == ValueType::kInt) return absl::OkStatus();
  return CheckFloat(what, first == ValueType::kFloat ? second : first);
}

absl::Status CheckCombiner(const char* what, ScalarOp op, ValueType type,
                           std::initializer_list<ScalarOp> allowed) {
  if (type != ValueType::kBool && std::ranges::count(allowed, op) != 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(what, " cannot combine ", Name(type), " values by ", Name(op)));
}

absl::Status CheckImage(const Shape& shape) {
  if (shape.size() >= 3 && shape.size() <= kMaxSpatialAxes + 2) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("a window slides over 1 to ", kMaxSpatialAxes,
                                                 " spatial axes, but the input is ",
                                                 ToString(shape)));
}

// Checks one list of a window. An empty one becomes `least` throughout.
absl::Status CompleteList(const char* name, Ints& list, size_t axes, int64_t least) {
  if (list.empty()) list.assign(axes, least);
  const auto in_range = [&](int64_t value) { return value >= least && value <= kMaxElements; };
  if (list.size() == axes && std::ranges::all_of(list, in_range)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the window's ", name, " ", ToString(list),
                                                 " must be ", axes, " numbers from ", least, " to ",
                                                 kMaxElements));
}

Shape BatchOf(const Shape& matrices) { return {matrices.begin(), matrices.end() - 2}; }

}  // namespace

Shape GraphBuilder::Broadcast(const Shape& a, const Shape& b) {
  Shape result = a;
  for (size_t axis = 0; ok() && axis < a.size(); ++axis) {
    if (a[axis] == 1) {
      result[axis] = b[axis];
    } else if (b[axis] != 1 && b[axis] != a[axis]) {
      Fail(absl::StrCat("cannot broadcast ", ToString(a), " with ", ToString(b)));
    }
  }
  return result;
}

void GraphBuilder::Promote(std::vector<NodeId>& operands) {
  if (std::ranges::none_of(operands, [&](NodeId id) { return type(id) == ValueType::kLong; }))
    return;
  for (NodeId& operand : operands) {
    if (type(operand) == ValueType::kInt) operand = Map(ScalarOp::kToLong, {operand});
  }
}

NodeId GraphBuilder::Map(ScalarOp op, std::vector<NodeId> operands) {
  if (AnyIsBounded(operands)) return bounded::Map(*this, op, std::move(operands));
  Promote(operands);
  if (!ok()) return kPlaceholder;
  std::vector<ValueType> types;
  int result_rank = 0;
  for (const NodeId operand : operands) {
    types.push_back(type(operand));
    result_rank = std::max(result_rank, rank(operand));
  }
  const std::optional<ValueType> result_type = ResultType(op, types);
  if (!result_type) {
    if (std::ranges::count(types, ValueType::kDouble) > 0) {
      return Fail("the dtype float64 is not supported", absl::StatusCode::kUnimplemented);
    }
    const auto name = [](std::string* text, ValueType type) { *text += Name(type); };
    return Fail(absl::StrCat(Name(op), " does not take (", absl::StrJoin(types, ", ", name), ")"));
  }
  if (op == CastTo(types.front())) return operands.front();
  Shape result(result_rank, 1);
  for (NodeId& operand : operands) {
    operand = RaiseRank(operand, result_rank);
    result = Broadcast(result, node(operand).shape);
  }
  return Emit({op::Map{op}, std::move(operands), *result_type, std::move(result)});
}

Shape GraphBuilder::SlideWindow(const Shape& input, Window& window, int64_t channels) {
  const size_t axes = input.size() - 2;
  Check(CompleteList("size", window.size, axes, 1));
  Check(CompleteList("stride", window.stride, axes, 1));
  Check(CompleteList("dilation", window.dilation, axes, 1));
  Check(CompleteList("padding", window.pad_before, axes, 0));
  Check(CompleteList("padding", window.pad_after, axes, 0));
  if (!Check(CheckShape(window.size))) return {};
  Shape result = {input.front()};
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t padded = window.pad_before[axis] + input[axis + 1] + window.pad_after[axis];
    const int64_t span = window.span(axis);
    if (span > padded) {
      Fail(absl::StrCat("a window that spans ", span, " does not fit a padded extent of ", padded));
      return {};
    }
    result.push_back((padded - span) / window.stride[axis] + 1);
  }
  result.push_back(channels);
  return result;
}

NodeId GraphBuilder::Conv(NodeId x, NodeId weights, Window window, int64_t groups) {
  const Shape input = shape(x);
  const Shape filter = shape(weights);
  Check(CheckFloatsOrInts("a convolution", type(x), type(weights)));
  if (!Check(CheckImage(input))) return kPlaceholder;
  if (IsBounded(x)) return bounded::Conv(*this, x, weights, window, groups);
  if (filter.size() != input.size() || groups < 1 || input.back() % groups != 0 ||
      filter.back() % groups != 0 || filter[filter.size() - 2] != input.back() / groups) {
    return Fail(absl::StrCat("weights ", ToString(filter), " in ", groups,
                             " groups do not suit the input ", ToString(input),
                             " (channels last)"));
  }
  const Ints taps(filter.begin(), filter.end() - 2);
  if (window.size.empty()) window.size = taps;
  if (window.size != taps) {
    return Fail(absl::StrCat("the window ", ToString(window.size), " is not the weights' ",
                             ToString(taps)));
  }
  Shape result = SlideWindow(input, window, filter.back());
  if (ElementCount(input) == 0) return Filled(0, type(x), std::move(result));
  return Emit({op::Conv{std::move(window), groups}, {x, weights}, type(x), std::move(result)});
}

NodeId GraphBuilder::MatMul(NodeId a, NodeId b) {
  Check(CheckFloatsOrInts("a matrix product", type(a), type(b)));
  if (AnyIsBounded({a, b})) return bounded::MatMul(*this, a, b);
  const bool left_is_vector = rank(a) == 1;
  const bool right_is_vector = rank(b) == 1;
  if (rank(a) == 0 || rank(b) == 0 || extent(a, -1) != extent(b, right_is_vector ? -1 : -2)) {
    return Fail(absl::StrCat("cannot multiply ", ToString(shape(a)), " by ", ToString(shape(b))));
  }
  const int64_t depth = extent(a, -1);
  if (right_is_vector) b = Reshape(b, {depth, 1});
  const int result_rank = std::max(rank(a), rank(b));
  a = RaiseRank(a, result_rank);
  b = RaiseRank(b, result_rank);
  if (!ok()) return kPlaceholder;

  Shape result = Broadcast(BatchOf(shape(a)), BatchOf(shape(b)));
  Shape without_vector_axes = result;
  result.insert(result.end(), {extent(a, -2), extent(b, -1)});
  if (!left_is_vector) without_vector_axes.push_back(extent(a, -2));
  if (!right_is_vector) without_vector_axes.push_back(extent(b, -1));
  if (depth == 0) return Filled(0, type(a), std::move(without_vector_axes));
  const NodeId product = Emit({op::MatMul{}, {a, b}, type(a), std::move(result)});
  return Reshape(product, std::move(without_vector_axes));
}

NodeId GraphBuilder::Reduce(ScalarOp op, NodeId x, Ints axes) {
  using enum ScalarOp;
  Check(CheckCombiner("a reduction", op, type(x), {kAdd, kMul, kMin, kMax}));
  for (int64_t& axis : axes) axis = Axis(axis, rank(x));
  if (!ok()) return kPlaceholder;
  if (IsBounded(x)) return bounded::Reduce(*this, op, x, axes);
  Shape result = shape(x);
  Ints reduced;
  int64_t depth = 1;
  for (int axis = 0; axis < rank(x); ++axis) {
    if (result[axis] == 1 || std::ranges::count(axes, axis) == 0) continue;
    reduced.push_back(axis);
    depth *= std::exchange(result[axis], 1);
  }
  if (reduced.empty()) return x;
  if (depth == 0) return Filled(Identity(op, type(x)), type(x), std::move(result));
  return Emit({op::Reduce{op, std::move(reduced)}, {x}, type(x), std::move(result)});
}

NodeId GraphBuilder::Pool(ScalarOp op, NodeId x, Window window) {
  const Shape input = shape(x);
  Check(CheckFloatsOrInts("pooling", type(x), type(x)));
  Check(CheckCombiner("pooling", op, type(x), {ScalarOp::kAdd, ScalarOp::kMax}));
  if (!Check(CheckImage(input))) return kPlaceholder;
  if (IsBounded(x)) return bounded::Pool(*this, op, x, window);
  Shape result = SlideWindow(input, window, input.back());
  if (!ok()) return kPlaceholder;
  if (ElementCount(input) == 0) return Filled(Identity(op, type(x)), type(x), std::move(result));
  return Emit({op::Pool{op, std::move(window)}, {x}, type(x), std::move(result)});
}

NodeId GraphBuilder::Scan(ScalarOp op, NodeId x, int64_t axis) {
  Check(CheckCombiner("a scan", op, type(x), {ScalarOp::kAdd, ScalarOp::kMul}));
  const int index = Axis(axis, rank(x));
  if (!ok()) return kPlaceholder;
  // Dead elements come after all the live ones.
  if (IsBounded(x)) return WithSizes(Scan(op, AtBounds(x), axis), sizes(x));
  if (node(x).shape[index] == 1) return x;
  return Emit({op::Scan{op, index}, {x}, type(x), shape(x)});
}

NodeId GraphBuilder::Search(NodeId sorted, NodeId queries, bool is_exact) {
  queries = RaiseRank(queries, rank(sorted));
  if (type(sorted) != ValueType::kInt || type(queries) != ValueType::kInt || rank(sorted) == 0 ||
      rank(queries) != rank(sorted)) {
    return Fail("a search needs rows of ints");
  }
  Shape rows = shape(sorted);
  const int64_t length = std::exchange(rows.back(), 1);
  Shape result = Broadcast(rows, shape(queries));
  if (length == 0) return Filled(is_exact ? kNotFound : 0, ValueType::kInt, std::move(result));
  return Emit({op::Search{is_exact}, {sorted, queries}, ValueType::kInt, std::move(result)});
}

NodeId GraphBuilder::Suppress(std::vector<NodeId> operands, int64_t most_picks) {
  for (size_t i = 0; i < operands.size(); ++i) {
    Check(CheckFloat("suppression", type(operands[i])));
    if (i > 1) operands[i] = Reshape(operands[i], {});
  }
  const Shape scores = shape(operands[1]);
  if (scores.size() != 3 || shape(operands[0]) != Shape{scores[0], scores[2], 4}) {
    return Fail(absl::StrCat("boxes ", ToString(shape(operands[0])), " do not suit the scores ",
                             ToString(scores)));
  }
  if (scores[2] > kMaxSuppressedBoxes) {
    return Fail(absl::StrCat(scores[2], " boxes are over the limit of ", kMaxSuppressedBoxes),
                absl::StatusCode::kResourceExhausted);
  }
  Shape result = {scores[0], scores[1], most_picks};
  if (scores[2] == 0) return Filled(-1, ValueType::kInt, std::move(result));
  return Emit({op::Suppress{}, std::move(operands), ValueType::kInt, std::move(result)});
}

}  // namespace kiln
