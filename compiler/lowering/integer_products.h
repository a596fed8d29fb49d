#pragma once

#include "compiler/lowering/image.h"

// Products of quantised tensors, as the exact int sums of (x - its zero point) * (w - its zero
// point).
//
// Where the weights are constants, `x` is multiplied as it is, and its zero point comes off
// afterwards. Kernels are fastest on that form if `x` lies from 0 to 255.
namespace kiln {

// Ints, and zero points that broadcast to them and do not change along the sum.
struct Factor {
  NodeId codes;
  NodeId zero_point;
};

// As GraphBuilder::MatMul.
NodeId IntegerMatMul(GraphBuilder& b, Factor x, Factor weights);

// As PaddedConv. `x` has one zero point, which the padding holds.
NodeId IntegerConv(GraphBuilder& b, Factor x, Factor weights, const ConvGeometry& geometry);

}  // namespace kiln
