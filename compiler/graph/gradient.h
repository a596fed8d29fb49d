#pragma once

#include <span>

#include "compiler/graph/graph.h"

namespace kiln {

// A float node with operands, in one run. Tensors are as for EvaluateNode.
struct EvaluatedNode {
  const Node& node;
  std::span<const Tensor* const> operands;
  const Tensor& result;
};

// One step of reverse-mode differentiation. `gradient` is that of some number with respect to the
// node's result, and `sums[i]` gets the part that is due to operand i added, unless it is empty.
// Jumps, as in a floor, and slopes that are not finite count as flat.
void AddGradients(const Graph& graph, const EvaluatedNode& evaluated,
                  std::span<const float> gradient, std::span<const std::span<float>> sums);

}  // namespace kiln
