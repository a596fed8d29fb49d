#include "compiler/lowering/sorting.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

using enum ScalarOp;
using enum ValueType;

constexpr double kLeastKey = std::numeric_limits<int32_t>::min();
constexpr double kGreatestKey = std::numeric_limits<int32_t>::max();

// Each column is a sort of its own.
constexpr int64_t kWidestUniqueRow = 64;

// Ints that ascend as the elements do, the most significant first.
std::vector<NodeId> KeysOf(GraphBuilder& b, NodeId x) {
  if (b.type(x) == kLong) {
    const NodeId high = Cast(b, Binary(b, kShiftRight, x, 32), kInt);
    return {high, Binary(b, kXor, Cast(b, x, kInt), kLeastKey)};
  }
  if (!IsReal(b.type(x))) return {Cast(b, x, kInt)};
  const NodeId bits = Unary(b, kFloatBits, x);
  const NodeId size = Binary(b, kAnd, bits, kGreatestKey);
  const NodeId is_negative = Less(b, bits, 0);
  const NodeId key = Select(b, is_negative, Neg(b, size), size);
  return {Select(b, Unary(b, kIsNan, x), kGreatestKey, key)};
}

// How many runs of that length are merged at once. Each key is sought in all of them, so more runs
// take fewer launches and more work.
int64_t RunsPerMerge(int64_t keys, int64_t runs, int64_t length) {
  constexpr int64_t kSearchesPerMerge = int64_t{1} << 21;
  const int64_t most = std::clamp<int64_t>(kSearchesPerMerge / keys, 4, length == 1 ? 64 : 32);
  return DivideUp(runs, DivideUp(runs, most));
}

// `runs` is [rows, merges, runs, length], and each run ascends. Gives [rows, merges, count]: where
// the least keys of each merge lie in it.
//
// A key's rank is the number of those that go before it in each run. The ranks of a run ascend too,
// so the key of a given rank is found by a second search.
NodeId MergeSources(GraphBuilder& b, NodeId runs, int64_t count) {
  const int64_t width = b.extent(runs, 2);
  const int64_t length = b.extent(runs, 3);
  const NodeId keys = Unsqueeze(b, runs, {2});
  const NodeId searched = Iota(b, width, 0, 3);
  const NodeId own = Iota(b, width, 0, 2);
  // Equal keys of later runs go after it.
  const NodeId is_later = Less(b, own, searched);
  const NodeId queries = Sub(b, keys, Cast(b, is_later, kInt));
  NodeId before = b.Search(Unsqueeze(b, runs, {3}), queries);
  before = Select(b, Less(b, keys, queries), 0, before);
  const NodeId is_own = Equal(b, own, searched);
  const NodeId ranks = Squeeze(b, Sum(b, Select(b, is_own, Iota(b, length), before), {2}), {2});

  const NodeId found = b.Search(ranks, Iota(b, count), /*is_exact=*/true);
  const NodeId sources = Add(b, found, Mul(b, own, static_cast<double>(length)));
  return Squeeze(b, b.Reduce(kMax, sources, {2}), {2});
}

// A merge sort of the rows of a matrix, in which each merge keeps only its first `count`.
NodeId OrderOfKeys(GraphBuilder& b, NodeId keys, int64_t count) {
  const int64_t rows = b.extent(keys, 0);
  int64_t runs = b.extent(keys, 1);
  if (rows == 0 || count == 0) return b.Filled(0, kInt, {rows, count});
  NodeId order = BroadcastTo(b, Iota(b, runs), {rows, runs});
  for (int64_t length = 1; runs > 1 && b.ok();) {
    const int64_t width = RunsPerMerge(rows * runs * length, runs, length);
    const int64_t merges = DivideUp(runs, width);
    const auto by_merge = [&](NodeId x, double fill) {
      return b.Reshape(b.Slice(x, {0, 0}, {1, 1}, {rows, merges * width * length}, fill),
                       {rows, merges, width * length});
    };
    keys = by_merge(keys, kGreatestKey);
    order = by_merge(order, 0);
    const int64_t kept = std::min(count, width * length);
    const NodeId sources = MergeSources(b, b.Reshape(keys, {rows, merges, width, length}), kept);
    for (NodeId* x : {&keys, &order}) {
      *x = b.Reshape(Gather(b, *x, sources, 2, Indices::kClamped, 2), {rows, merges * kept});
    }
    runs = merges;
    length = kept;
  }
  return SliceAxis(b, order, 1, 0, count);
}

// Sorts by each key in turn, the least significant first.
NodeId OrderBy(GraphBuilder& b, const std::vector<NodeId>& keys, const Size& count) {
  Sizes sizes = b.sizes(keys.front());
  const int64_t length = b.extent(keys.front(), -1);
  if (!b.ok()) return keys.front();
  sizes.back() = 1;
  const int64_t rows = ElementCount(ShapeFor(sizes));
  sizes.back() = count;
  const int64_t kept = std::min(ExtentFor(count), length);
  NodeId order;
  for (size_t i = keys.size(); i-- > 0;) {
    const NodeId key = b.Reshape(b.AtBounds(b.Masked(keys[i], {-1}, kGreatestKey)), {rows, length});
    const auto reordered = [&](NodeId x, NodeId by) {
      return Gather(b, x, by, 1, Indices::kClamped, 1);
    };
    const bool is_first = i + 1 == keys.size();
    const NodeId next =
        OrderOfKeys(b, is_first ? key : reordered(key, order), i == 0 ? kept : length);
    order = is_first ? next : reordered(order, next);
  }
  Shape shape = ShapeFor(sizes);
  shape.back() = kept;
  return b.WithSizes(b.Reshape(order, shape), sizes);
}

}  // namespace

NodeId SortOrder(GraphBuilder& b, NodeId x, const Size& count, SortDirection direction) {
  std::vector<NodeId> keys = KeysOf(b, x);
  if (direction == SortDirection::kDescending) {
    for (NodeId& key : keys) key = Not(b, key);
  }
  return OrderBy(b, keys, count);
}

Ranked TopK(GraphBuilder& b, NodeId x, int64_t axis, const Size& k, SortDirection direction) {
  x = MoveAxis(b, x, axis, -1);
  b.RequireAtMost(0, k, "k is negative");
  b.RequireAtMost(k, b.size(x, -1), "k is larger than the axis");
  const NodeId positions = SortOrder(b, x, Clamp(k, 0, b.extent(x, -1)), direction);
  const NodeId values = GatherElements(b, x, positions, -1, Indices::kClamped);
  return {MoveAxis(b, values, -1, axis), MoveAxis(b, positions, -1, axis)};
}

// The j-th lies where the running count first passes j.
NodeId NonZeroPositions(GraphBuilder& b, NodeId x) {
  const Ints axes = AxisRange(0, b.rank(x));
  const NodeId flags = b.AtBounds(b.Masked(Cast(b, Cast(b, x, kBool), kInt), axes, 0));
  const int64_t elements = ElementCount(b.shape(x));
  if (elements == 0) return Iota(b, 0);
  const NodeId counts = b.Scan(kAdd, b.Reshape(flags, {elements}), 0);
  const Sizes total = b.SizesOf(Take(b, counts, 0, elements - 1), "a count");
  if (!b.ok()) return x;
  const Size count = Clamp(total.front(), 0, elements);
  return b.WithSize(b.Search(counts, Iota(b, ExtentFor(count))), 0, count);
}

NodeId NonZeroCoordinates(GraphBuilder& b, NodeId x) {
  const Shape shape = b.shape(x);
  Ints strides;
  for (auto axis = shape.begin(); axis != shape.end(); ++axis) {
    strides.push_back(ElementCount(Shape(axis + 1, shape.end())));
  }
  const NodeId positions = Unsqueeze(b, NonZeroPositions(b, x), {1});
  const NodeId steps = Div(b, positions, b.Integers(strides, {b.rank(x)}));
  return Binary(b, kRem, steps, b.Integers(shape, {b.rank(x)}));
}

UniqueRows FindUniqueRows(GraphBuilder& b, NodeId rows, bool sorts) {
  const int64_t count = b.extent(rows, 0);
  const int64_t width = b.extent(rows, 1);
  if (width < 1 || width > kWidestUniqueRow) {
    b.Fail(absl::StrCat("slices of ", width, " elements are outside the limit of 1 to ",
                        kWidestUniqueRow),
           absl::StatusCode::kResourceExhausted);
  }
  if (!b.ok()) return {rows, rows, rows};
  std::vector<NodeId> keys;
  for (int64_t column = 0; column < width; ++column) {
    std::ranges::copy(KeysOf(b, Take(b, rows, 1, column)), std::back_inserter(keys));
  }
  const NodeId order = OrderBy(b, keys, count);
  const NodeId sorted = b.Gather(rows, order, 0);
  const NodeId previous = b.Slice(sorted, {-1, 0}, {1, 1}, {count, width});
  const NodeId differences = Cast(b, NotEqual(b, sorted, previous), kInt);
  const NodeId differs = Squeeze(b, b.Reduce(kMax, differences, {1}), {1});
  const NodeId is_first = Select(b, Equal(b, Iota(b, count), 0), 1, differs);
  const NodeId starts = NonZeroPositions(b, is_first);
  const Size distinct = b.size(starts, 0);
  const NodeId groups = Sub(b, b.Scan(kAdd, is_first, 0), 1);
  const NodeId ends = b.WithSize(b.Search(groups, Iota(b, b.extent(starts, 0))), 0, distinct);
  const UniqueRows found = {b.Gather(order, starts, 0), Sub(b, ends, starts),
                            b.Gather(groups, SortOrder(b, order, count), 0)};
  if (sorts) return found;
  const NodeId by_first = SortOrder(b, found.firsts, distinct);
  return {b.Gather(found.firsts, by_first, 0), b.Gather(found.counts, by_first, 0),
          b.Gather(SortOrder(b, by_first, distinct), found.inverse, 0)};
}

}  // namespace kiln
