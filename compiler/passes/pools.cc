#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/views.h"

namespace kiln {
namespace {

constexpr int64_t kMostInlinedTaps = 4;

// The axes to reduce, if on each axis the window takes either everything or each element alone.
std::optional<Ints> WholeAxes(const Window& window, const Shape& input, const Shape& output) {
  Ints axes;
  for (int i = 0; i < std::ssize(window.size); ++i) {
    const int axis = i + 1;
    if (output[axis] == 1 && window.dilation[i] == 1 &&
        window.size[i] - window.pad_before[i] >= input[axis]) {
      axes.push_back(axis);
    } else if (window.size[i] != 1 || window.stride[i] != 1 || output[axis] != input[axis]) {
      return std::nullopt;
    }
  }
  return axes;
}

bool Overlaps(const Window& window) {
  for (size_t i = 0; i < window.size.size(); ++i) {
    if (window.span(i) > window.stride[i]) return true;
  }
  return false;
}

// What the window's tap of this row-major index reads at every position.
op::Slice SliceOfTap(const op::Pool& pool, ValueType type, int64_t tap) {
  const Window& window = pool.window;
  const size_t rank = window.size.size() + 2;
  op::Slice slice{Ints(rank, 0), Ints(rank, 1), Identity(pool.op, type)};
  for (size_t i = window.size.size(); i-- > 0;) {
    slice.start[i + 1] = tap % window.size[i] * window.dilation[i] - window.pad_before[i];
    slice.step[i + 1] = window.stride[i];
    tap /= window.size[i];
  }
  return slice;
}

std::optional<NodeId> ReplacePool(GraphBuilder& b, const Site& site) {
  const auto* pool = site.node.As<op::Pool>();
  if (pool == nullptr) return std::nullopt;
  const NodeId x = site.operands[0];
  const Shape& shape = site.node.shape;
  if (const auto axes = WholeAxes(pool->window, b.shape(x), shape)) {
    return b.Reduce(pool->op, x, *axes);
  }
  const int64_t taps = ElementCount(pool->window.size);
  if (taps > kMostInlinedTaps || Overlaps(pool->window)) return std::nullopt;
  NodeId total = JoinedSlice(b, x, SliceOfTap(*pool, site.node.type, 0), shape);
  for (int64_t tap = 1; tap < taps; ++tap) {
    total =
        b.Map(pool->op, {total, JoinedSlice(b, x, SliceOfTap(*pool, site.node.type, tap), shape)});
  }
  return total;
}

}  // namespace

absl::StatusOr<Graph> ReplacePools(Graph graph) { return Rewrite(std::move(graph), ReplacePool); }

}  // namespace kiln
