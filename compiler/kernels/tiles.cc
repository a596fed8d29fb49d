#include "compiler/codegen/ptx.h"
#include "compiler/kernels/families.h"
#include "compiler/kernels/team.h"

namespace kiln {
namespace {

// Neighbouring items take neighbouring vectors, so that a warp's loads and stores coalesce. For the
// same reason a tile's columns lie far apart. On matrix cores the hardware decides instead.
Spot SpotOf(const Stage& stage, const Index& item, const Index& row, const Index& column) {
  const auto [along_run, along_vectors] = CountTiles(stage.geometry, stage.tile);
  const Index number = Clamp(item, 0, stage.work.items - 1);
  const int64_t outer = stage.geometry.outer;
  if (!stage.tile.on_matrix_cores) {
    const Coordinates at = Unflatten(number, Shape{outer, along_run, along_vectors});
    return {at[0], at[1] * stage.tile.rows + row, at[2] + column * along_vectors};
  }
  const Coordinates at = Unflatten(
      number, Shape{outer, along_run / kQuads, along_vectors / kQuadMembers, kQuads, kQuadMembers});
  const Index block = at[2] * (stage.tile.columns / 2) + column / 2;
  return {at[0], (at[1] * stage.tile.rows + row) * kQuads + at[3],
          block * kQuads + at[4] * 2 + column % 2};
}

std::vector<Cell> CellsOf(const Stage& stage, const Index& item) {
  std::vector<Cell> cells;
  for (int row = 0; row < stage.tile.rows; ++row) {
    for (int column = 0; column < stage.tile.columns; ++column) {
      cells.push_back(stage.CellAt(SpotOf(stage, item, row, column)));
    }
  }
  return cells;
}

// The anchor's values at an item's cells, or thread `part`'s share of them.
std::vector<Expr> ComputeTile(Stage& stage, const Index& item, const Index& part) {
  const std::vector<Cell> cells = CellsOf(stage, item);
  if (stage.fusion.family == Family::kWindow) return SlideWindow(stage, cells);
  if (!stage.tile.on_matrix_cores) return Contract(stage, cells, part);
  const Index first_vector = SpotOf(stage, item, 0, 0).vector / kQuads * kQuads;
  return ContractOnMatrixCores(stage, cells, part, first_vector);
}

void EmitWholeTiles(Stage& stage) {
  KernelBuilder& k = stage.builder;
  const Index item = stage.group * stage.work.items_per_group + k.Thread();
  k.If(Condition::Less(item, stage.work.items), [&] {
    const std::vector<Cell> cells = CellsOf(stage, item);
    if (stage.fusion.family != Family::kMap) {
      const std::vector<Expr> values = ComputeTile(stage, item, 0);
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
  const int split = stage.tile.split;
  const int rows = stage.tile.rows;
  const int columns = stage.tile.columns;
  const int64_t per_group = stage.work.items_per_group;
  const int64_t cells_per_group = per_group * rows * columns;
  const Index first_item = stage.group * per_group;
  const ValueType type = stage.anchor().type;
  const SharedArray partial = k.Shared(type, stage.scratch_offset, stage.work.scratch);

  const Index part = Clamp(k.Thread() / per_group, 0, split - 1);
  const Index own = k.Thread() % per_group;
  k.If(Condition::Less(k.Thread(), per_group * split) &
           Condition::Less(first_item + own, stage.work.items),
       [&] {
         const std::vector<Expr> sums = ComputeTile(stage, first_item + own, part);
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
      const Cell cell = stage.CellAt(SpotOf(stage, item, at[0], at[1]));
      const int lanes = cell.place.lanes();
      const Expr sum = k.Variable(k.Literal(0, type), lanes);
      k.For(split, [&](const Index& other) {
        const Expr term = k.Load(partial, other * cells_per_group + number, lanes);
        k.Assign(sum, k.Apply(ScalarOp::kAdd, {sum, term}));
      });
      stage.evaluator.Bind(stage.fusion.anchors[0], cell.place, sum);
      stage.WriteResults({&cell, 1}, stage.fusion.domain);
    });
  });
}

// A single row has few cells for its many parts, so those meet in a tree.
void EmitTilesOfOneRow(Stage& stage) {
  KernelBuilder& k = stage.builder;
  Team team(stage, /*are_neighbours=*/false);
  std::vector<Cell> cells = CellsOf(stage, team.row());
  const std::vector<Expr> parts = ComputeTile(stage, team.row(), team.part());
  const auto add = [&](const Expr& a, const Expr& b) { return k.Apply(ScalarOp::kAdd, {a, b}); };
  for (size_t i = 0; i < cells.size(); ++i) {
    stage.evaluator.Bind(stage.fusion.anchors[0], cells[i].place,
                         team.Combine(parts[i], add, i + 1 < cells.size()));
  }
  k.If(team.has_row() & Condition::Less(team.part(), 1),
       [&] { stage.WriteResults(cells, stage.fusion.domain); });
}

}  // namespace

void EmitTiles(Stage& stage) {
  if (stage.tile.split == 1) {
    EmitWholeTiles(stage);
  } else if (SumsInTree(stage.geometry, stage.tile)) {
    EmitTilesOfOneRow(stage);
  } else {
    EmitSplitTiles(stage);
  }
}

}  // namespace kiln
