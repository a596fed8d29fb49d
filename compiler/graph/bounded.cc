#include "compiler/graph/bounded.h"

#include <algorithm>

#include "compiler/graph/iota.h"

namespace kiln::bounded {
namespace {

using enum ScalarOp;

// Gives all the lists the same sizes, except where they broadcast, and returns those. They are
// aligned at their ends, of which `kept` axes take no part. Constants that differ are left for the
// primitive to refuse.
Sizes Broadcast(GraphBuilder& b, std::vector<Sizes>& all, int kept = 0) {
  const size_t rank = std::ranges::max(all, {}, &Sizes::size).size();
  Sizes result(std::max<size_t>(rank, kept) - kept, 1);
  for (int axis = -1; axis >= -std::ssize(result); --axis) {
    Size& common = result.end()[axis];
    std::vector<Size*> stretched;
    for (Sizes& sizes : all) {
      if (std::ssize(sizes) < kept - axis || sizes.end()[axis - kept] == 1) continue;
      const Size& own = *stretched.emplace_back(&sizes.end()[axis - kept]);
      const bool is_static = own.is_constant() && common.is_constant();
      common = common == 1 || is_static ? own : b.Agree(common, own);
    }
    for (Size* own : stretched) {
      if (!own->is_constant()) *own = common;
    }
  }
  return result;
}

// A result with the sizes that the window gives on the spatial axes of `input`. A window that would
// read past the live end of an axis must find `outside` there.
template <typename Slide>
NodeId UnderWindow(GraphBuilder& b, NodeId x, const Window& given, double outside, Slide slide) {
  const Sizes input = b.sizes(x);
  Ints padded_axes;
  for (size_t i = 0; i < given.pad_after.size() && i + 1 < input.size(); ++i) {
    if (given.pad_after[i] > 0) padded_axes.push_back(static_cast<int64_t>(i) + 1);
  }
  if (!input.back().is_constant()) return b.RefuseUnknown("the number of channels");
  const NodeId result = slide(b.AtBounds(b.Masked(x, padded_axes, outside)));
  if (!b.ok()) return result;
  const auto number = [](const Ints& list, size_t i, int64_t usual) {
    return list.empty() ? usual : list[i];
  };
  Sizes sizes = b.sizes(result);
  sizes[0] = input[0];
  for (size_t i = 0; i + 2 < input.size(); ++i) {
    const int64_t span = (given.size[i] - 1) * number(given.dilation, i, 1) + 1;
    const Size padded =
        input[i + 1] + number(given.pad_before, i, 0) + number(given.pad_after, i, 0);
    b.RequireAtMost(span, padded, "the window does not fit the input");
    sizes[i + 1] = b.Compute(kMax, padded - span, 0) / number(given.stride, i, 1) + 1;
  }
  return b.WithSizes(result, sizes);
}

}  // namespace

NodeId Map(GraphBuilder& b, ScalarOp op, std::vector<NodeId> operands) {
  std::vector<Sizes> all;
  all.reserve(operands.size());
  for (const NodeId operand : operands) all.push_back(b.sizes(operand));
  const Sizes result = Broadcast(b, all);
  for (size_t i = 0; i < all.size(); ++i)
    operands[i] = b.AtBounds(b.WithSizes(operands[i], all[i]));
  return b.WithSizes(b.Map(op, std::move(operands)), result);
}

// A bounded axis must begin an axis of the result, which may take in static ones that follow it.
// Then the live elements stay in front.
NodeId Reshape(GraphBuilder& b, NodeId x, Shape shape) {
  const Sizes from = b.sizes(x);
  const NodeId result = b.Reshape(b.AtBounds(x), std::move(shape));
  shape = b.shape(result);
  Sizes sizes = ToSizes(shape);
  int64_t before = 1;
  for (const Size& size : from) {
    const int64_t extent = ExtentFor(size);
    if (!size.is_constant()) {
      size_t axis = 0;
      int64_t passed = 1;
      for (; axis < shape.size() && passed * shape[axis] <= before; ++axis) passed *= shape[axis];
      if (axis == shape.size() || passed != before || shape[axis] % extent != 0) {
        return b.RefuseUnknown("an extent that is split or merged");
      }
      sizes[axis] = size * (shape[axis] / extent);
    }
    before *= extent;
  }
  return b.WithSizes(result, sizes);
}

NodeId Transpose(GraphBuilder& b, NodeId x, const Ints& permutation) {
  const NodeId result = b.Transpose(b.AtBounds(x), permutation);
  Sizes sizes;
  for (const int64_t axis : permutation) sizes.push_back(b.size(x, axis));
  return b.WithSizes(result, sizes);
}

// The slice keeps its distance from both ends of a bounded axis.
NodeId Slice(GraphBuilder& b, NodeId x, const op::Slice& slice, const Shape& shape) {
  Sizes sizes = ToSizes(shape);
  Ints passed_ends;
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const Size own = b.size(x, axis);
    if (own.is_constant()) continue;
    if (slice.step[axis] != 1) return b.RefuseUnknown("the extent of a sliced axis");
    const int64_t growth = shape[axis] - b.extent(x, axis);
    b.RequireAtMost(0, own + growth, "more is cropped than the axis holds");
    sizes[axis] = b.Compute(kMax, own + growth, 0);
    if (slice.start[axis] + growth > 0) passed_ends.push_back(axis);
  }
  x = b.AtBounds(b.Masked(x, passed_ends, slice.fill));
  return b.WithSizes(b.Slice(x, slice.start, slice.step, ShapeFor(sizes), slice.fill), sizes);
}

// Where dead elements lie between the parts, a gather closes the gaps.
NodeId Concat(GraphBuilder& b, std::vector<NodeId> parts, int64_t axis) {
  const int joined = b.Axis(axis, b.rank(parts[0]));
  Sizes sizes = b.sizes(parts[0]);
  for (const NodeId part : parts) {
    if (b.rank(part) != std::ssize(sizes)) return b.Fail("the parts differ in rank");
    for (int i = 0; i < b.rank(part); ++i) {
      if (i != joined) sizes[i] = b.Agree(sizes[i], b.size(part, i));
    }
  }
  if (!b.ok()) return parts[0];
  if (parts.size() == 2 && b.PastOf(parts[0]) != nullptr) {
    return AppendToPast(b, parts[0], parts[1], joined);
  }
  Sizes lengths;
  Size total;
  for (NodeId& part : parts) {
    sizes[joined] = lengths.emplace_back(b.size(part, joined));
    total = total + sizes[joined];
    part = b.AtBounds(b.WithSizes(part, sizes));
  }
  sizes[joined] = total;
  const NodeId whole = b.Concat(std::move(parts), joined);
  lengths.pop_back();
  if (AsConstants(lengths)) return b.WithSizes(whole, sizes);

  const NodeId positions = Iota(b, ExtentFor(total));
  NodeId sources = positions;
  Size end;
  for (const Size& length : lengths) {
    end = end + length;
    if (length.is_constant()) continue;
    const NodeId is_after = b.Map(kLessEqual, {b.ValueOf(end), positions});
    const NodeId gap = b.ValueOf(Size(ExtentFor(length)) - length);
    sources = b.Map(kAdd, {sources, b.Map(kSelect, {is_after, gap, b.ValueOf(0)})});
  }
  return b.WithSizes(b.Gather(whole, sources, joined), sizes);
}

NodeId Gather(GraphBuilder& b, NodeId data, NodeId indices, int64_t axis) {
  const int index = b.Axis(axis, b.rank(data));
  if (!b.ok()) return data;
  Sizes sizes = b.sizes(data);
  const Sizes inserted = b.sizes(indices);
  sizes.insert(sizes.erase(sizes.begin() + index), inserted.begin(), inserted.end());
  return b.WithSizes(b.Gather(b.AtBounds(data), b.AtBounds(indices), index), sizes);
}

NodeId Conv(GraphBuilder& b, NodeId x, NodeId weights, const Window& window, int64_t groups) {
  Window sized = window;
  if (const Shape filter = b.shape(weights); sized.size.empty() && filter.size() > 2) {
    sized.size.assign(filter.begin(), filter.end() - 2);
  }
  return UnderWindow(b, x, sized, 0,
                     [&](NodeId input) { return b.Conv(input, weights, sized, groups); });
}

NodeId Pool(GraphBuilder& b, ScalarOp op, NodeId x, const Window& window) {
  return UnderWindow(b, x, window, Identity(op, b.type(x)),
                     [&](NodeId input) { return b.Pool(op, input, window); });
}

NodeId MatMul(GraphBuilder& b, NodeId left, NodeId right) {
  const int right_depth = b.rank(right) == 1 ? -1 : -2;
  const Size depth = b.Agree(b.size(left, -1), b.size(right, right_depth));
  if (!b.ok()) return left;
  std::vector<Sizes> all = {b.sizes(left), b.sizes(right)};
  all[0].back() = all[1].end()[right_depth] = depth;
  Sizes result = Broadcast(b, all, /*kept=*/2);
  if (b.rank(left) > 1) result.push_back(all[0].end()[-2]);
  if (b.rank(right) > 1) result.push_back(all[1].back());
  // A dead element may be NaN, which a zero on the other side would not cancel.
  left = b.AtBounds(b.Masked(b.WithSizes(left, all[0]), {-1}, 0));
  right = b.AtBounds(b.Masked(b.WithSizes(right, all[1]), {right_depth}, 0));
  return b.WithSizes(b.MatMul(left, right), result);
}

NodeId Reduce(GraphBuilder& b, ScalarOp op, NodeId x, const Ints& axes) {
  const NodeId result = b.Reduce(op, b.AtBounds(b.Masked(x, axes, Identity(op, b.type(x)))), axes);
  if (!b.ok()) return result;
  Sizes sizes = b.sizes(x);
  for (const int64_t axis : axes) sizes[b.Axis(axis, b.rank(x))] = 1;
  return b.WithSizes(result, sizes);
}

}  // namespace kiln::bounded
