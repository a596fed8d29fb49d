#include <span>

#include "compiler/kernels/families.h"
#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

// Neighbouring items take neighbouring vectors, so that a warp's loads and stores coalesce. For the
// same reason a tile's columns lie far apart.
Cell CellAt(const Stage& stage, const Index& item, const Index& row, const Index& column) {
  const Shape& extents = stage.box.extents;
  if (extents.empty()) return {};
  const auto [outer, run, vectors] = stage.geometry;
  const Shape tiles = {outer, DivideUp(run, stage.tile.rows),
                       DivideUp(vectors, stage.tile.columns)};
  const Coordinates tile = Unflatten(Clamp(item, 0, stage.work.items - 1), tiles);
  const Index position = tile[1] * stage.tile.rows + row;
  const Index vector = tile[2] + column * tiles[2];

  const std::span leading = std::span(extents).first(extents.size() - 1);
  Coordinates local;
  if (outer == 1) {
    local = Unflatten(Clamp(position, 0, run - 1), leading);
  } else {
    local = Unflatten(tile[0], leading.first(leading.size() - 1));
    local.push_back(Clamp(position, 0, run - 1));
  }
  local.push_back(Clamp(vector, 0, vectors - 1));
  return {stage.PlaceAt(std::move(local), HasVectors(extents) ? kLanes : 1),
          Condition::Less(position, run) & Condition::Less(vector, vectors)};
}

std::vector<Cell> CellsOf(const Stage& stage, const Index& item) {
  std::vector<Cell> cells;
  for (int row = 0; row < stage.tile.rows; ++row) {
    for (int column = 0; column < stage.tile.columns; ++column) {
      cells.push_back(CellAt(stage, item, row, column));
    }
  }
  return cells;
}

void EmitWholeTiles(Stage& stage) {
  KernelBuilder& k = stage.builder;
  const Index item = stage.group * stage.work.items_per_group + k.Thread();
  k.If(Condition::Less(item, stage.work.items), [&] {
    const std::vector<Cell> cells = CellsOf(stage, item);
    if (stage.fusion.family != Family::kMap) {
      const std::vector<Expr> values = stage.fusion.family == Family::kWindow
                                           ? SlideWindow(stage, cells)
                                           : Contract(stage, cells, 0);
      for (size_t i = 0; i < cells.size(); ++i) {
        stage.evaluator.Bind(stage.fusion.anchors[0], cells[i].place, values[i]);
      }
    }
    stage.WriteResults(cells, stage.fusion.domain);
  });
}

// Threads leave their partial sums in shared memory. Then the cells are dealt out anew, so that as
// many threads as possible add them up and run the tail.
void EmitSplitTiles(Stage& stage) {
  KernelBuilder& k = stage.builder;
  const auto [split, rows, columns] = stage.tile;
  const int64_t per_group = stage.work.items_per_group;
  const int64_t cells_per_group = per_group * rows * columns;
  const Index first_item = stage.group * per_group;
  const SharedArray partial = k.Shared(ValueType::kFloat, stage.scratch_offset, stage.work.scratch);

  const Index part = Clamp(k.Thread() / per_group, 0, split - 1);
  const Index own = k.Thread() % per_group;
  k.If(Condition::Less(k.Thread(), per_group * split) &
           Condition::Less(first_item + own, stage.work.items),
       [&] {
         const std::vector<Expr> sums = Contract(stage, CellsOf(stage, first_item + own), part);
         for (int i = 0; i < rows * columns; ++i) {
           k.Store(partial, part * cells_per_group + i * per_group + own, sums[i]);
         }
       });
  k.Barrier();

  k.For(DivideUp(cells_per_group, k.threads()), [&](const Index& round) {
    const Index number = round * k.threads() + k.Thread();
    const Coordinates at =
        Unflatten(Clamp(number, 0, cells_per_group - 1), Shape{rows, columns, per_group});
    const Index item = first_item + at[2];
    k.If(Condition::Less(number, cells_per_group) & Condition::Less(item, stage.work.items), [&] {
      const Cell cell = CellAt(stage, item, at[0], at[1]);
      const int lanes = cell.place.lanes();
      const Expr sum = k.Variable(k.Literal(0), lanes);
      k.For(split, [&](const Index& other) {
        const Expr term = k.Load(partial, other * cells_per_group + number, lanes);
        k.Assign(sum, k.Apply(ScalarOp::kAdd, {sum, term}));
      });
      stage.evaluator.Bind(stage.fusion.anchors[0], cell.place, sum);
      stage.WriteResults({&cell, 1}, stage.fusion.domain);
    });
  });
}

}  // namespace

void EmitTiles(Stage& stage) {
  if (stage.tile.split == 1) {
    EmitWholeTiles(stage);
  } else {
    EmitSplitTiles(stage);
  }
}

}  // namespace kiln
