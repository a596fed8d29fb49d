#include "compiler/kernels/stage.h"

#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

// Where a view puts an element, or a vector that it keeps whole.
Place Follow(Stage& stage, ViewStep step, const Place& place) {
  const Graph& graph = stage.graph;
  const Node& view = graph[step.view];
  if (view.Is<op::Reshape>()) return Reshaped(place, graph[view.operands[0]].shape, view.shape);
  Place moved = place;
  if (view.Is<op::Collected>()) {
    const Index pass = KernelBuilder::ToIndex(stage.evaluator.Value(view.operands[1], {}));
    moved.at.insert(moved.at.begin(), Clamp(pass, 0, view.shape[0] - 1));
    return moved;
  }
  if (const auto* update = view.As<op::Update>()) {
    const Index start = KernelBuilder::ToIndex(stage.evaluator.Value(view.operands[2], {}));
    const int64_t room = view.shape[update->axis] - graph[view.operands[1]].shape[update->axis];
    moved.at[update->axis] = place.at[update->axis] + Clamp(start, 0, room);
    return moved;
  }
  if (const auto* concat = view.As<op::Concat>()) {
    moved.at[concat->axis] = place.at[concat->axis] + ConcatOffset(graph, step);
    return moved;
  }
  const Ints& permutation = std::get<op::Transpose>(view.primitive).permutation;
  for (int axis = 0; axis < view.rank(); ++axis) moved.at[axis] = place.at[permutation[axis]];
  return moved;
}

void StoreAlong(Stage& stage, std::span<const ViewStep> path, SlotId slot, const Place& place,
                const Expr& value) {
  if (path.empty()) {
    stage.slots.Store(slot, place, value);
    return;
  }
  const Graph& graph = stage.graph;
  const ViewStep step = path.front();
  if (!place.is_vector || KeepsVectors(graph, step)) {
    StoreAlong(stage, path.subspan(1), slot, Follow(stage, step, place), value);
    return;
  }
  const Shape& shape = graph[graph[step.view].operands[step.operand]].shape;
  for (int lane = 0; lane < kLanes; ++lane) {
    stage.builder.If(Condition::Less(place.at.back() + lane, shape.back()), [&] {
      StoreAlong(stage, path, slot, place.Lane(lane, shape), KernelBuilder::Lane(value, lane));
    });
  }
}

}  // namespace

Place Stage::PlaceAt(Coordinates local, int lanes) const {
  if (local.empty()) return {};
  for (size_t axis = 0; axis + 1 < local.size(); ++axis) {
    local[axis] = Clamp(box.origin[axis] + local[axis], 0, fusion.domain[axis] - 1);
  }
  local.back() = local.back() * lanes;
  return {std::move(local), lanes > 1};
}

Cell Stage::CellAt(const Spot& spot) const {
  const Shape& extents = box.extents;
  if (extents.empty()) return {};
  const auto [outer, run, vectors] = geometry;
  const std::span leading = std::span(extents).first(extents.size() - 1);
  Coordinates local;
  if (outer == 1) {
    local = Unflatten(Clamp(spot.position, 0, run - 1), leading);
  } else {
    local = Unflatten(spot.outer, leading.first(leading.size() - 1));
    local.push_back(Clamp(spot.position, 0, run - 1));
  }
  local.push_back(Clamp(spot.vector, 0, vectors - 1));
  return {PlaceAt(std::move(local), HasVectors(extents) ? kLanes : 1),
          Condition::Less(spot.position, run) & Condition::Less(spot.vector, vectors)};
}

// All values come before the first store, since a driver cannot move a load past a store into the
// same buffer.
void Stage::WriteResults(std::span<const Cell> cells, const Shape& shape) {
  std::vector<const Store*> stores;
  for (const Store& store : fusion.stores) {
    if (graph[store.value].shape == shape) stores.push_back(&store);
  }
  for (const Cell& cell : cells) {
    for (const Store* store : stores) evaluator.Value(store->value, cell.place);
  }
  for (const Cell& cell : cells) {
    builder.If(cell.is_valid, [&] {
      for (const Store* store : stores) {
        const Expr value = evaluator.Value(store->value, cell.place);
        slots.StoreShared(store->slot, cell.place, value);
        if (internal.contains(store->slot)) continue;
        builder.If(owns(cell.place),
                   [&] { StoreAlong(*this, store->path, store->slot, cell.place, value); });
      }
    });
  }
}

}  // namespace kiln
