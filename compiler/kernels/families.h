#pragma once

#include <span>
#include <vector>

#include "compiler/kernels/block_layout.h"
#include "compiler/kernels/stage.h"

// Each family writes the work of one group on one stage. Every thread of the group must run it.
namespace kiln {

// Map, Window and Contract: a thread takes a tile of the result.
void EmitTiles(Stage& stage);
void EmitRow(Stage& stage);
void EmitScan(Stage& stage);
void EmitSuppress(Stage& stage);
void EmitQueryAttention(Stage& stage);
// The group takes a block of the result.
void EmitBlockOfProduct(Stage& stage, const BlockLayout& layout);
void EmitAttention(Stage& stage, const BlockLayout& layout);

// The anchor's values at a tile's cells, which come row by row. Of a contraction that is split,
// the share of thread `part`.
std::vector<Expr> SlideWindow(Stage& stage, std::span<const Cell> cells);
std::vector<Expr> Contract(Stage& stage, std::span<const Cell> cells, const Index& part);

// `first_vector` is where the warp's columns start.
std::vector<Expr> ContractOnMatrixCores(Stage& stage, std::span<const Cell> cells,
                                        const Index& part, const Index& first_vector);

// Where a contraction reads for an output place, a tap and an input channel. The inputs' place may
// lie in a convolution's padding.
Coordinates ContractedInputsAt(const Stage& stage, const Place& output, const Coordinates& tap,
                               const Index& channel);
Coordinates ContractedWeightsAt(const Stage& stage, const Place& output, const Coordinates& tap,
                                const Index& channel);
// What it reads there: a vector of inputs along the channels, and the weights of the place's own
// lanes.
Expr ContractedInputs(Stage& stage, const Place& output, const Coordinates& tap,
                      const Index& channel);
Expr ContractedWeights(Stage& stage, const Place& output, const Coordinates& tap,
                       const Index& channel);
// A row and a column of that matrix, in a product's operand, which makes a place of the product.
Coordinates InBatchOf(const Node& matrices, const Place& product, const Index& row,
                      const Index& column);
// The extents of its window, which a matrix product lacks, and the channels under each tap.
Ints ContractedWindow(const Stage& stage);
int64_t ContractedDepth(const Stage& stage);

// Where a window at an output place reads for a tap, which has one coordinate per spatial axis.
Place UnderWindow(const Window& window, Place output, const Coordinates& tap);

}  // namespace kiln
