#pragma once

#include <span>

#include "compiler/graph/interpreter.h"

// Packed weights that the CPU computes with without ever holding them in 32 bits.
namespace kiln {

// Whether the node is packed, and too large to keep unpacked during a run.
bool IsLargeWeights(const Node& node);

// As EvaluateNode, but an operand that IsLargeWeights is null, and is unpacked here: only the rows
// that a Gather names, a strip of a product's output channels at a time, and otherwise whole.
// `observer`, if set, sees each such part with the node of the weights.
Tensor EvaluateWithLargeWeights(const Graph& graph, const Node& node,
                                std::span<const Tensor* const> operands,
                                const Interpreter::Observer& observer = {});

}  // namespace kiln
