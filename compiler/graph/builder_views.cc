// The builder's primitives that move values.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/bounded.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/limits.h"

namespace kiln {
namespace {

// Whether every position that a slice reads on one axis, inside the operand or not, fits 32 bits.
bool IsWithinReach(int64_t start, int64_t step, int64_t count) {
  constexpr int64_t kReach = 2 * kMaxElements;
  const int64_t longest_step = kReach / std::max<int64_t>(count - 1, 1);
  return start >= -kReach && start <= kReach && step >= -longest_step && step <= longest_step;
}

double RoundTo(ValueType type, double value) {
  if (type == ValueType::kFloat) return static_cast<float>(value);
  if (type == ValueType::kDouble) return value;
  if (type == ValueType::kLong) return static_cast<double>(SaturateToLong(value));
  return type == ValueType::kInt ? SaturateToInt(value) : int32_t{value != 0};
}

}  // namespace

NodeId GraphBuilder::RaiseRank(NodeId x, int new_rank) {
  Shape raised = shape(x);
  raised.insert(raised.begin(), std::max(new_rank - rank(x), 0), 1);
  return Reshape(x, std::move(raised));
}

NodeId GraphBuilder::Reshape(NodeId x, Shape shape) {
  if (IsBounded(x)) return bounded::Reshape(*this, x, std::move(shape));
  const int64_t elements = ElementCount(node(x).shape);
  Shape result = shape;
  const auto inferred = std::ranges::find(result, -1);
  if (inferred != result.end()) *inferred = 1;
  if (!Check(CheckShape(result, kMaxRank, MaxElementsOfView(x)))) return kPlaceholder;
  if (const int64_t known = ElementCount(result); inferred != result.end() && known != 0) {
    *inferred = elements / known;
  }
  if (ElementCount(result) != elements) {
    return Fail(absl::StrCat("cannot reshape ", ToString(node(x).shape), " to ", ToString(shape)));
  }
  if (result == node(x).shape) return x;
  return Emit({op::Reshape{}, {x}, type(x), std::move(result)});
}

NodeId GraphBuilder::Transpose(NodeId x, Ints permutation) {
  if (IsBounded(x)) return bounded::Transpose(*this, x, permutation);
  for (int64_t& axis : permutation) axis = Axis(axis, rank(x));
  Ints sorted = permutation;
  std::ranges::sort(sorted);
  if (std::ssize(sorted) != rank(x) || std::ranges::adjacent_find(sorted) != sorted.end()) {
    Fail(absl::StrCat(ToString(permutation), " is not a permutation of ", rank(x), " axes"));
  }
  if (!ok()) return kPlaceholder;
  if (permutation == sorted) return x;
  Shape result;
  for (const int64_t axis : permutation) result.push_back(node(x).shape[axis]);
  return Emit({op::Transpose{std::move(permutation)}, {x}, type(x), std::move(result)});
}

NodeId GraphBuilder::Slice(NodeId x, Ints start, Ints step, Shape shape, double fill) {
  const Shape source = node(x).shape;
  if (start.size() != source.size() || step.size() != source.size() ||
      shape.size() != source.size()) {
    Fail(absl::StrCat("a slice of ", ToString(source), " needs a start, step and extent per axis"));
  }
  if (!Check(CheckShape(shape, kMaxRank, MaxElementsOfView(x)))) return kPlaceholder;
  if (IsBounded(x))
    return bounded::Slice(*this, x, {std::move(start), std::move(step), fill}, shape);
  if (ElementCount(shape) == 0) return Emit({op::Slice{}, {x}, type(x), std::move(shape)});
  if (ElementCount(source) == 0) return Filled(fill, type(x), std::move(shape));

  bool is_whole = shape == source;
  bool reads_outside = false;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    if (shape[axis] == 1) step[axis] = 1;
    if (!IsWithinReach(start[axis], step[axis], shape[axis])) {
      return Fail(absl::StrCat("a slice from ", ToString(start), " by ", ToString(step),
                               " reaches too far outside ", ToString(source)));
    }
    const int64_t last = start[axis] + (shape[axis] - 1) * step[axis];
    is_whole &= start[axis] == 0 && step[axis] == 1;
    reads_outside |= std::min(start[axis], last) < 0 || std::max(start[axis], last) >= source[axis];
  }
  if (is_whole) return x;
  op::Slice slice{std::move(start), std::move(step), reads_outside ? RoundTo(type(x), fill) : 0};
  return Emit({std::move(slice), {x}, type(x), std::move(shape)});
}

NodeId GraphBuilder::Concat(std::vector<NodeId> parts, int64_t axis) {
  if (parts.empty()) return Fail("there is nothing to concatenate");
  if (AnyIsBounded(parts)) return bounded::Concat(*this, std::move(parts), axis);
  Promote(parts);
  const NodeId first = parts.front();
  const int index = Axis(axis, rank(first));
  if (!ok()) return kPlaceholder;
  Shape result = shape(first);
  result[index] = 0;
  for (const NodeId part : parts) {
    Shape expected = result;
    if (rank(part) == rank(first)) expected[index] = node(part).shape[index];
    if (node(part).shape != expected || type(part) != type(first)) {
      return Fail(absl::StrCat("cannot concatenate ", Name(type(first)), ToString(shape(first)),
                               " and ", Name(type(part)), ToString(shape(part)), " along axis ",
                               index));
    }
    result[index] += expected[index];
  }
  std::erase_if(parts, [&](NodeId part) { return node(part).shape[index] == 0; });
  if (parts.size() == 1) return parts.front();
  return Emit({op::Concat{index}, std::move(parts), type(first), std::move(result)});
}

NodeId GraphBuilder::Gather(NodeId data, NodeId indices, int64_t axis) {
  if (AnyIsBounded({data, indices})) return bounded::Gather(*this, data, indices, axis);
  const int index = Axis(axis, rank(data));
  if (type(indices) == ValueType::kLong) indices = Map(ScalarOp::kToInt, {indices});
  if (type(indices) != ValueType::kInt) {
    Fail(absl::StrCat("indices must be int, not ", Name(type(indices))));
  }
  if (!ok()) return kPlaceholder;
  Shape result = shape(data);
  const Shape& inserted = node(indices).shape;
  result.insert(result.erase(result.begin() + index), inserted.begin(), inserted.end());
  if (node(data).shape[index] == 0 && std::ranges::count(result, 0) == 0) {
    return Fail("cannot gather from an empty axis");
  }
  return Emit({op::Gather{index}, {data, indices}, type(data), std::move(result)});
}

}  // namespace kiln
