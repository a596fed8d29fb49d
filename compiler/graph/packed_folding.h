#pragma once

#include <optional>

#include "compiler/graph/builder.h"

// Constant folding that leaves weights packed.
namespace kiln {

// Each takes a node that is about to be folded, and gives nothing if its value has to be computed
// from unpacked operands.

// A view of op::Dequantize nodes, as one such node of the views of their operands.
std::optional<NodeId> MoveQuantized(GraphBuilder& b, const Node& view);

// `codes - c` and `(codes - z) * c`, in which models spell out a dequantisation.
std::optional<NodeId> AsDequantize(GraphBuilder& b, const Node& map);

}  // namespace kiln
