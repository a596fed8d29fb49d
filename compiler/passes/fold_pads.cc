#include <utility>

#include "compiler/graph/limits.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/views.h"

namespace kiln {
namespace {

struct WindowedInput {
  NodeId x;
  Window window;
};

// The same windows on an unpadded input, if `x` only pads the spatial axes with `neutral`. The pad
// may lie before a transpose, as it does at a channels-first input.
std::optional<WindowedInput> WithoutPad(GraphBuilder& b, NodeId x, Window window, double neutral) {
  const auto* transpose = b.node(x).As<op::Transpose>();
  const Ints axes = transpose != nullptr ? transpose->permutation : Consecutive(0, b.rank(x));
  const Node& padded = b.node(transpose != nullptr ? b.node(x).operands[0] : x);
  const auto* pad = padded.As<op::Slice>();
  if (pad == nullptr || pad->fill != neutral) return std::nullopt;
  const NodeId source = padded.operands[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = -pad->start[axes[i]];
    const int64_t after = padded.shape[axes[i]] - b.node(source).shape[axes[i]] - before;
    if (pad->step[axes[i]] != 1 || before < 0 || after < 0) return std::nullopt;
    if (before == 0 && after == 0) continue;
    if (i == 0 || i + 1 == axes.size()) return std::nullopt;
    window.pad_before[i - 1] += before;
    window.pad_after[i - 1] += after;
    if (window.pad_before[i - 1] + window.pad_after[i - 1] > kMaxElements) return std::nullopt;
  }
  return WindowedInput{b.Transpose(source, axes), std::move(window)};
}

std::optional<NodeId> FoldPad(GraphBuilder& b, const Site& site) {
  if (const auto* conv = site.node.As<op::Conv>()) {
    if (const auto input = WithoutPad(b, site.operands[0], conv->window, 0)) {
      return b.Conv(input->x, site.operands[1], input->window, conv->groups);
    }
  }
  if (const auto* pool = site.node.As<op::Pool>()) {
    const double neutral = Identity(pool->op, site.node.type);
    if (const auto input = WithoutPad(b, site.operands[0], pool->window, neutral)) {
      return b.Pool(pool->op, input->x, input->window);
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Graph> FoldPads(Graph graph) { return Rewrite(std::move(graph), FoldPad); }

}  // namespace kiln
