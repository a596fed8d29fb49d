#include "compiler/passes/views.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "compiler/graph/interval.h"
#include "compiler/graph/limits.h"

namespace kiln {
namespace {

// One slice for `outer` of `inner`, unless it would show elements that `inner` cut off or need two
// fills. The shapes are those of inner's operand, of `inner` and of `outer`.
std::optional<op::Slice> Compose(const op::Slice& inner, const op::Slice& outer,
                                 const Shape& source, const Shape& middle, const Shape& result) {
  op::Slice both = inner;
  bool inner_pads = false;
  bool outer_pads = false;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const int64_t count = result[axis];
    const int64_t start = inner.start[axis] + outer.start[axis] * inner.step[axis];
    const int64_t step = count == 1 ? 1 : outer.step[axis] * inner.step[axis];
    if (std::abs(start) > kMaxElements || std::abs(step) > kMaxElements / count)
      return std::nullopt;
    const Interval in_middle =
        InsideInterval(outer.start[axis], outer.step[axis], count, middle[axis]);
    const Interval in_source = InsideInterval(start, step, count, source[axis]);
    if (in_source.size() > 0 &&
        (in_source.begin < in_middle.begin || in_source.end > in_middle.end)) {
      return std::nullopt;
    }
    outer_pads |= in_middle.size() < count;
    inner_pads |= in_source.size() < in_middle.size();
    both.start[axis] = start;
    both.step[axis] = step;
  }
  if (inner_pads && outer_pads && inner.fill != outer.fill) return std::nullopt;
  if (outer_pads) both.fill = outer.fill;
  return both;
}

}  // namespace

Ints Permute(const Ints& values, const Ints& permutation) {
  Ints result;
  result.reserve(permutation.size());
  for (const int64_t index : permutation) result.push_back(values[index]);
  return result;
}

Ints Invert(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

NodeId JoinedReshape(GraphBuilder& b, NodeId x, const Shape& shape) {
  return b.Reshape(b.node(x).Is<op::Reshape>() ? b.node(x).operands[0] : x, shape);
}

NodeId JoinedTranspose(GraphBuilder& b, NodeId x, const Ints& permutation) {
  const auto* inner = b.node(x).As<op::Transpose>();
  if (inner == nullptr) return b.Transpose(x, permutation);
  return b.Transpose(b.node(x).operands[0], Permute(inner->permutation, permutation));
}

NodeId JoinedSlice(GraphBuilder& b, NodeId x, const op::Slice& slice, const Shape& shape) {
  if (const auto* inner = b.node(x).As<op::Slice>()) {
    const NodeId source = b.node(x).operands[0];
    if (const auto both = Compose(*inner, slice, b.node(source).shape, b.node(x).shape, shape)) {
      return b.Slice(source, both->start, both->step, shape, both->fill);
    }
  }
  return b.Slice(x, slice.start, slice.step, shape, slice.fill);
}

}  // namespace kiln
