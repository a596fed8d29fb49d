#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/interval.h"

// Weights that the CPU computes with without ever holding them in 32 bits.
namespace kiln {

// Whether the node IsReadOnDemand, and is too large to keep unpacked during a run.
bool IsLargeWeights(const Node& node);

// Whether that operand is a table or the weights of a product, of which `user` needs only a strip
// of channels for the same strip of its result.
bool IsUsedInStrips(const Graph& graph, const Node& user, size_t operand);

// Visits the values of a node that IsReadOnDemand, a strip of its last axis at a time. There is
// only one strip unless it IsLargeWeights.
void ForEachStrip(const Graph& graph, const Node& weights,
                  absl::FunctionRef<void(Interval channels, Tensor& strip)> visit);

// As EvaluateNode, but an operand that IsReadOnDemand may be null, and is then read here: only the
// rows that a Gather names, a strip of a product's output channels at a time, and otherwise whole.
// `observer`, if set, sees each such part with the node of the weights.
Tensor EvaluateWithLargeWeights(const Graph& graph, const Node& node,
                                std::span<const Tensor* const> operands,
                                const Interpreter::Observer& observer = {});

}  // namespace kiln
