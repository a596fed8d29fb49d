#pragma once

#include "compiler/graph/builder.h"

// No primitive scatters. The targets are sorted, and each row of the result looks for its own.
// `targets` is an int vector, in which those outside [0, rows) name no row.
namespace kiln {

// For each of `rows`, the last position in `targets` that names it, or a negative number.
NodeId LastWriters(GraphBuilder& b, NodeId targets, int64_t rows);

// For each of `rows`, the rows of the matrix `updates` whose targets name it, combined by a
// Reduce's `op`. It is `none` where there are none.
NodeId CombineByTarget(GraphBuilder& b, ScalarOp op, NodeId targets, NodeId updates, int64_t rows,
                       double none);

// Each element holds its position in the flattened b.AtBounds of a tensor of those sizes, so a
// gather from it says where a scatter writes.
NodeId FlatPositions(GraphBuilder& b, const Sizes& sizes);

// Bounded targets as a static vector, in which the dead ones name no row.
NodeId FlattenTargets(GraphBuilder& b, NodeId targets);

}  // namespace kiln
