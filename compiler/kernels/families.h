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
void EmitSuppress(Stage& stage);

// The anchor's values at a tile's cells, which come row by row. Of a contraction that is split,
// the share of thread `part`.
std::vector<Expr> SlideWindow(Stage& stage, std::span<const Cell> cells);
std::vector<Expr> Contract(Stage& stage, std::span<const Cell> cells, const Index& part);

// `first_vector` is where the warp's columns start.
std::vector<Expr> ContractOnMatrixCores(Stage& stage, std::span<const Cell> cells,
                                        const Index& part, const Index& first_vector);

// The operands of a contraction for an output place, a tap and an input channel: a vector of inputs
// along the channels, and the weights of the place's own lanes.
Expr ContractedInputs(Stage& stage, const Place& output, const Coordinates& tap,
                      const Index& channel);
Expr ContractedWeights(Stage& stage, const Place& output, const Coordinates& tap,
                       const Index& channel);
// The extents of its window, which a matrix product lacks, and the channels under each tap.
Ints ContractedWindow(const Stage& stage);
int64_t ContractedDepth(const Stage& stage);

// Where a window at an output place reads for a tap, which has one coordinate per spatial axis.
Place UnderWindow(const Window& window, Place output, const Coordinates& tap);

}  // namespace kiln
