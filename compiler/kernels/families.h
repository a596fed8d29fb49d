#pragma once

#include <span>
#include <vector>

#include "compiler/kernels/stage.h"

// Each family writes the work of one group on one stage. Every thread of the group must run it.
namespace kiln {

// Map, Window and Contract: a thread takes a tile of the result.
void EmitTiles(Stage& stage);
void EmitRow(Stage& stage);
void EmitScan(Stage& stage);

// The anchor's values at a tile's cells, which come row by row. Of a contraction that is split,
// the share of thread `part`.
std::vector<Expr> SlideWindow(Stage& stage, std::span<const Cell> cells);
std::vector<Expr> Contract(Stage& stage, std::span<const Cell> cells, const Index& part);

// Where a window at an output place reads for a tap, which has one coordinate per spatial axis.
Place UnderWindow(const Window& window, Place output, const Coordinates& tap);

}  // namespace kiln
