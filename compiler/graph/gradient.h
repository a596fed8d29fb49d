#pragma once

#include <span>

#include "compiler/graph/evaluate.h"

namespace kiln {

// A float node with operands, in one run, or the same strip of its channels and of its weights'.
struct EvaluatedNode {
  const Primitive& primitive;
  Arguments operands;
  const Shape& shape;
  // A product or a Gather needs none.
  std::span<const float> result;
};

// One step of reverse-mode differentiation. `gradient` is that of some number with respect to the
// node's result, and `sums[i]` gets the part that is due to operand i added, unless it is empty.
// Jumps, as in a floor, and slopes that are not finite count as flat.
void AddGradients(const EvaluatedNode& evaluated, std::span<const float> gradient,
                  std::span<const std::span<float>> sums);

}  // namespace kiln
