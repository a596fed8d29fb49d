#include "compiler/kernels/patch.h"

#include <algorithm>

#include "compiler/graph/index.h"
#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

constexpr Reach kSamePosition = {.scale = 1};
constexpr Reach kAnywhere = {};

Reach WindowReach(const Window& window, int axis) {
  if (axis == 0) return kSamePosition;
  const int i = axis - 1;
  return {window.stride[i], -window.pad_before[i], window.span(i) - 1 - window.pad_before[i]};
}

// How far a node reaches into an operand along one of its axes other than the innermost.
Reach ReachOf(const Graph& graph, const Node& node, int operand, int axis) {
  if (node.Is<op::Map>() || LooksUpElements(graph, node)) return kSamePosition;
  if (const auto* slice = node.As<op::Slice>()) {
    const int64_t start = slice->start[axis];
    return slice->step[axis] > 0 ? Reach{slice->step[axis], start, start} : kAnywhere;
  }
  if (const auto* concat = node.As<op::Concat>()) {
    return concat->axis == axis ? kAnywhere : kSamePosition;
  }
  if (const auto* reduce = node.As<op::Reduce>()) {
    return std::ranges::count(reduce->axes, axis) > 0 ? kAnywhere : kSamePosition;
  }
  if (operand > 0) return kAnywhere;
  if (const auto* conv = node.As<op::Conv>()) return WindowReach(conv->window, axis);
  if (const auto* pool = node.As<op::Pool>()) return WindowReach(pool->window, axis);
  return node.Is<op::MatMul>() ? kSamePosition : kAnywhere;
}

Reach Compose(const Reach& outer, const Reach& inner) {
  return {outer.scale * inner.scale, outer.low * inner.scale + inner.low,
          outer.high * inner.scale + inner.high};
}

Reach Unite(const Reach& a, const Reach& b) {
  if (a.scale != b.scale) return kAnywhere;
  return {a.scale, std::min(a.low, b.low), std::max(a.high, b.high)};
}

PatchAxis Unite(const PatchAxis& a, const PatchAxis& b) {
  if (a.step != b.step) return {};
  const int64_t offset = std::min(a.offset, b.offset);
  return {a.step, offset, std::max(a.offset + a.extent, b.offset + b.extent) - offset};
}

}  // namespace

std::map<SlotId, Footprint> FindFootprints(const Graph& graph, const Fusion& fusion) {
  std::map<NodeId, Footprint> found;
  for (const Store& store : fusion.stores) found[store.value].fill(kSamePosition);
  for (auto id = fusion.nodes.rbegin(); id != fusion.nodes.rend(); ++id) {
    const Node& node = graph[*id];
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      const Shape& operand_shape = graph[node.operands[i]].shape;
      const auto [entry, is_first] = found.try_emplace(node.operands[i]);
      for (int axis = 0; axis < kPatchAxes; ++axis) {
        const int own_axis = TensorAxis(node.shape, axis);
        const bool is_cut = own_axis >= 0 && operand_shape.size() == node.shape.size() &&
                            operand_shape[own_axis] > 1;
        const Reach reach =
            is_cut ? Compose(found[*id][axis], ReachOf(graph, node, i, own_axis)) : kAnywhere;
        entry->second[axis] = is_first ? reach : Unite(entry->second[axis], reach);
      }
    }
  }
  std::map<SlotId, Footprint> footprints;
  for (const auto& [node, slot] : fusion.reads) footprints[slot] = found[node];
  return footprints;
}

void PatchDemand::Add(const Patch& reader, const Footprint& footprint) {
  for (int axis = 0; axis < kPatchAxes; ++axis) {
    const auto [step, offset, extent] = reader[axis];
    const Reach reach = Compose({step, offset, offset + extent - 1}, footprint[axis]);
    const PatchAxis span = {reach.scale, reach.low, reach.high - reach.low + 1};
    spans_[axis] = Unite(spans_[axis].value_or(span), span);
  }
}

Patch PatchDemand::Resolve(const Graph& graph, const Fusion& fusion, const PatchGrid& grid,
                           bool is_kept) const {
  Patch patch;
  for (int axis = 0; axis < kPatchAxes; ++axis) {
    const int own_axis = TensorAxis(fusion.domain, axis);
    if (own_axis < 0) continue;
    const int64_t whole = fusion.domain[own_axis];
    const int64_t share = DivideUp(whole, grid[axis]);
    PatchAxis span = spans_[axis].value_or(PatchAxis{share, 0, share});
    if (is_kept) span = span.step < share ? PatchAxis{} : Unite(span, {span.step, 0, span.step});
    const bool is_reduced =
        fusion.family == Family::kRow && graph[fusion.anchors[0]].shape[own_axis] != whole;
    const bool is_whole = span.step == 0 || span.extent >= whole || grid[axis] == 1 || is_reduced;
    patch[axis] = is_whole ? PatchAxis{.extent = whole} : span;
  }
  return patch;
}

Shape PatchExtents(const Patch& patch, Shape shape) {
  for (int axis = 0; axis < kPatchAxes; ++axis) {
    const int own_axis = TensorAxis(shape, axis);
    if (own_axis >= 0) shape[own_axis] = std::min(shape[own_axis], patch[axis].extent);
  }
  return shape;
}

}  // namespace kiln
