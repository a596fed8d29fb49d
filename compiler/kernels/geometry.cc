#include "compiler/kernels/geometry.h"

#include <algorithm>

#include "compiler/codegen/dialect.h"
#include "compiler/codegen/ptx.h"
#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

// Whether a tile's rows must stay on the axis before the innermost: to share the cells under a
// window, or the one matrix of their batch.
bool RunsAlongOneAxis(const Graph& graph, const Fusion& fusion) {
  if (fusion.family == Family::kWindow || fusion.family == Family::kAttention) return true;
  if (fusion.family != Family::kContract) return false;
  const Node& anchor = graph[fusion.anchors[0]];
  if (!anchor.Is<op::MatMul>()) return false;
  const Shape& right = graph[anchor.operands[1]].shape;
  return ElementCount(right) > right.back() * right.end()[-2];
}

}  // namespace

RowAxes SplitRowAxes(const Graph& graph, const Fusion& fusion, const Shape& extents) {
  const Node& anchor = graph[fusion.anchors[0]];
  const auto* scan = anchor.As<op::Scan>();
  const Ints axes = scan != nullptr ? Ints{scan->axis} : anchor.As<op::Reduce>()->axes;
  RowAxes result = {.across = extents,
                    .along = Shape(extents.size(), 1),
                    .combines_innermost = axes.back() + 1 == std::ssize(extents)};
  if (HasVectors(extents) && !(scan != nullptr && result.combines_innermost)) result.lanes = kLanes;
  result.across.back() = DivideUp(extents.back(), result.lanes);
  for (const int64_t axis : axes) std::swap(result.across[axis], result.along[axis]);
  return result;
}

Geometry MeasureBox(const Graph& graph, const Fusion& fusion, const Shape& extents) {
  if (extents.empty()) return {};
  if (fusion.family == Family::kSuppress) {
    return {.outer = extents[0] * extents[1], .run = TermsOf(graph, graph[fusion.anchors[0]])};
  }
  if (WorksOnRows(fusion.family)) {
    const RowAxes axes = SplitRowAxes(graph, fusion, extents);
    return {.outer = ElementCount(axes.across), .run = ElementCount(axes.along)};
  }
  const int64_t positions = ElementCount(extents) / extents.back();
  const int64_t run = RunsAlongOneAxis(graph, fusion) ? extents.end()[-2] : positions;
  return {positions / run, run, DivideUp(extents.back(), kLanes)};
}

std::array<int64_t, 2> CountTiles(const Geometry& geometry, Tile tile) {
  const int64_t along_run = DivideUp(geometry.run, tile.rows);
  const int64_t along_vectors = DivideUp(geometry.vectors, tile.columns);
  if (!tile.on_matrix_cores) return {along_run, along_vectors};
  return {RoundUp(along_run, kQuads), RoundUp(along_vectors, kQuadMembers)};
}

int ThreadsFor(Tile tile) { return tile.split * (tile.on_matrix_cores ? kWarp : 1); }

Distribution Distribute(Family family, const Geometry& geometry, Tile tile, int threads) {
  int64_t items = geometry.outer;
  if (family == Family::kAttention) {
    items *= geometry.run;
    return {items, 1, items, int64_t{threads} * (tile.columns + 1)};
  }
  if (!WorksOnRows(family)) {
    const auto [along_run, along_vectors] = CountTiles(geometry, tile);
    items *= along_run * along_vectors;
  }
  // A suppression ends when its row has no candidate left, and its whole group must.
  const int64_t room = family == Family::kSuppress
                           ? 1
                           : threads / ThreadsFor(tile) * (ThreadsFor(tile) / tile.split);
  const int64_t per_group = std::min(room, items);
  const int64_t scratch = tile.split == 1 ? 0 : per_group * tile.split * tile.rows * tile.columns;
  return {items, per_group, DivideUp(items, per_group), scratch};
}

}  // namespace kiln
