#include "compiler/lowering/shapes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/lowering/math.h"

namespace kiln {
namespace {

using enum ScalarOp;

// Takes out what both have, so that the products of the rest are simpler.
void Cancel(Sizes& x, Sizes& y) {
  std::erase_if(x, [&](const Size& size) {
    const auto same = std::ranges::find(y, size);
    if (same == y.end() || size == 0) return false;
    y.erase(same);
    return true;
  });
}

// The static axes in front as one, and then each bounded axis as one with the static ones after it.
// The live elements of each of these come first.
Sizes BlocksOf(const Sizes& sizes, bool at_bounds) {
  Sizes blocks = {1};
  for (const Size& size : sizes) {
    if (size.is_constant()) {
      blocks.back() = blocks.back() * size.constant();
    } else {
      blocks.push_back(at_bounds ? ExtentFor(size) : size);
    }
  }
  return blocks;
}

// Each place of the result finds its number among the live elements, and from it its source.
NodeId ReshapeByGather(GraphBuilder& b, NodeId x, const Sizes& sizes) {
  Sizes from = b.sizes(x);
  Sizes to = sizes;
  int64_t row = 1;
  for (; !from.empty() && !to.empty() && from.back() == to.back(); from.pop_back(), to.pop_back()) {
    row *= ExtentFor(to.back());
  }
  const int rank = static_cast<int>(to.size());
  NodeId number = b.ValueOf(0);
  for (int axis = 0; axis < rank; ++axis) {
    number = Mul(b, number, b.ValueOf(to[axis]));
    number = Add(b, number, Iota(b, ExtentFor(to[axis]), axis, rank));
  }
  NodeId source = b.ValueOf(0);
  int64_t stride = 1;
  for (auto size = from.rbegin(); size != from.rend(); stride *= ExtentFor(*size++)) {
    if (*size == 1) continue;
    const NodeId length = b.ValueOf(*size);
    source = Add(b, source, Mul(b, Binary(b, kRem, number, length), static_cast<double>(stride)));
    number = Div(b, number, length);
  }
  const NodeId rows = b.Reshape(b.AtBounds(x), {stride, row});
  const NodeId moved = b.Gather(rows, BroadcastTo(b, source, ShapeFor(to)), 0);
  return b.WithSizes(b.Reshape(moved, ShapeFor(sizes)), sizes);
}

Size Bounded(GraphBuilder& b, const Size& size, const std::string& what) {
  if (size.is_constant()) return size;
  if (size.max() > kMaxElements) {
    b.RefuseUnknown(what + ", or a bound on it,");
    return 1;
  }
  b.RequireAtMost(0, size, what + " is negative");
  return b.Compute(kMax, size, 0);
}

}  // namespace

Size ProductOf(GraphBuilder& b, std::span<const Size> sizes) {
  Size product = 1;
  int64_t factor = 1;
  for (const Size& size : sizes) {
    if (size.is_constant()) {
      factor *= size.constant();
    } else {
      product = b.Compute(kMul, product, size);
    }
  }
  return product * factor;
}

Sizes ReadShape(GraphBuilder& b, NodeId shape, const std::string& what) {
  Sizes sizes = b.SizesOf(shape, what);
  for (Size& size : sizes) size = Bounded(b, size, what);
  return sizes;
}

Size CountSteps(GraphBuilder& b, NodeId start, NodeId limit, NodeId step) {
  if (SoleValue(b.node(step)) == 0) b.Fail("the step must not be 0");
  if (!b.IsConstant(step)) b.FailRunIf(Equal(b, step, 0), "the step is 0");
  const std::optional<Sizes> distance = b.TrackedSizes(Sub(b, limit, start));
  const std::optional<Sizes> stride = b.TrackedSizes(step);
  const auto is_moderate = [](const Size& size) {
    return size.min() >= -kMaxElements && size.max() <= kMaxElements;
  };
  Size count;
  if (!b.ok()) return count;
  if (distance && stride && !distance->front().is_constant() && is_moderate(distance->front()) &&
      stride->front().is_constant()) {
    const int64_t by = stride->front().constant();
    const Size forwards = b.Compute(kMax, distance->front() * (by > 0 ? 1 : -1), 0);
    return (forwards + (std::abs(by) - 1)) / std::abs(by);
  }
  const NodeId steps = Neg(b, FloorDiv(b, Sub(b, start, limit), step));
  const Sizes found = b.SizesOf(Cast(b, steps, ValueType::kLong), "the range");
  if (!b.ok() || found.front().is_constant()) return b.ok() ? found.front() : count;
  count = found.front();
  if (count.max() <= kMaxElements) return b.Compute(kMax, count, 0);
  const int64_t bound = b.GuessBound();
  b.RequireAtMost(count, bound, absl::StrCat("the range is longer than its bound of ", bound));
  return Clamp(count, 0, bound);
}

Size ResolvePosition(GraphBuilder& b, const Size& position, const Size& extent, const Size& low,
                     const Size& high) {
  const Size near = Clamp(position, -kMaxElements - 1, kMaxElements + 1);
  const Size forwards = near + b.Compute(kMul, b.Compute(kLess, near, 0), extent);
  return b.Compute(kMin, b.Compute(kMax, forwards, low), high);
}

NodeId FilledLike(GraphBuilder& b, NodeId x, double value, ValueType type) {
  return b.WithSizes(b.Filled(value, type, b.shape(x)), b.sizes(x));
}

NodeId ReshapeToSizes(GraphBuilder& b, NodeId x, Sizes sizes) {
  if (const auto shape = AsConstants(sizes); shape && !b.IsBounded(x)) return b.Reshape(x, *shape);
  const auto inferred = std::ranges::find(sizes, -1);
  if (inferred != sizes.end()) *inferred = 1;
  if (const absl::Status valid = CheckShape(ShapeFor(sizes)); !valid.ok()) return b.Fail(valid);
  Sizes given = b.sizes(x);
  Sizes wanted = sizes;
  Cancel(given, wanted);
  const Size elements = ProductOf(b, given);
  Size places = ProductOf(b, wanted);
  if (inferred != sizes.end()) {
    *inferred = b.Compute(kDiv, elements, places);
    places = b.Compute(kMul, places, *inferred);
  }
  b.Agree(elements, places);
  if (!b.ok()) return x;

  const Sizes from = BlocksOf(b.sizes(x), /*at_bounds=*/false);
  const Sizes to = BlocksOf(sizes, /*at_bounds=*/false);
  // Two single blocks are equal by now, whatever their forms.
  if (from != to && !(from.size() == 2 && to.size() == 2 && from[0] == to[0])) {
    return ReshapeByGather(b, x, sizes);
  }
  x = b.Reshape(b.AtBounds(x), ShapeFor(BlocksOf(b.sizes(x), /*at_bounds=*/true)));
  x = b.WithSizes(x, BlocksOf(sizes, /*at_bounds=*/true));
  return b.WithSizes(b.Reshape(x, ShapeFor(sizes)), sizes);
}

NodeId BroadcastToSizes(GraphBuilder& b, NodeId x, Sizes sizes) {
  Sizes own = b.sizes(x);
  for (int axis = -static_cast<int>(std::min(own.size(), sizes.size())); axis < 0; ++axis) {
    Size& from = own.end()[axis];
    Size& to = sizes.end()[axis];
    if (from != 1 && !(from.is_constant() && to.is_constant())) from = to = b.Agree(from, to);
  }
  return b.WithSizes(BroadcastTo(b, b.AtBounds(b.WithSizes(x, own)), ShapeFor(sizes)), sizes);
}

NodeId TileBySizes(GraphBuilder& b, NodeId x, const Sizes& repeats) {
  Ints known = ShapeFor(repeats);
  for (int axis = 0; axis < b.rank(x) && std::ssize(repeats) == b.rank(x); ++axis) {
    const Size size = b.size(x, axis);
    if (repeats[axis] == 1 || (size.is_constant() && repeats[axis].is_constant())) continue;
    const NodeId positions = Iota(b, b.Compute(kMul, size, repeats[axis]));
    x = b.Gather(x, Binary(b, kRem, positions, b.ValueOf(size)), axis);
    known[axis] = 1;
  }
  return Tile(b, x, known);
}

NodeId PadBySizes(GraphBuilder& b, NodeId x, const Sizes& before, const Sizes& after, PadMode mode,
                  NodeId fill) {
  Ints known_before = ShapeFor(before);
  Ints known_after = ShapeFor(after);
  for (int axis = 0; axis < b.rank(x) && b.ok(); ++axis) {
    if (before[axis].is_constant() && after[axis].is_constant()) continue;
    known_before[axis] = known_after[axis] = 0;
    const Size size = b.size(x, axis);
    const Size count = Bounded(b, before[axis] + size + after[axis], "the padded extent");
    if (mode != PadMode::kConstant) {
      for (const Size& amount : {before[axis], after[axis]}) {
        b.RequireAtMost(0, amount, "only padding with a constant can crop");
      }
      x = PadAxisFromItself(b, x, axis, before[axis], count, mode);
      continue;
    }
    const NodeId sources = Sub(b, Iota(b, count, axis, b.rank(x)), b.ValueOf(before[axis]));
    const NodeId is_after_start = GreaterEqual(b, sources, 0);
    const NodeId is_inside = And(b, is_after_start, Less(b, sources, b.ValueOf(size)));
    const NodeId moved = b.Gather(x, b.Reshape(sources, {-1}), axis);
    x = Select(b, is_inside, moved, b.Reshape(fill, {}));
  }
  return mode == PadMode::kConstant ? PadWith(b, x, known_before, known_after, fill)
                                    : Pad(b, x, known_before, known_after, mode);
}

}  // namespace kiln
