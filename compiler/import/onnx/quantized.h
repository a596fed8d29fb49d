#pragma once

#include <cstdint>

#include "compiler/import/onnx/call.h"
#include "compiler/lowering/quantization.h"

// What the standard quantised operators share with ONNX Runtime's.
namespace kiln::onnx {

// An input that is 0 if left out.
NodeId ZeroPoint(GraphBuilder& b, Call& call, int input);

// An 8-bit input less its zero points, which may lie along `axis`, as floats.
NodeId Centered(GraphBuilder& b, Call& call, int input, int zero_point, int64_t axis);

// Spreads the range of `x`, widened to hold 0, over that of uint8.
Quantization DynamicQuantization(GraphBuilder& b, NodeId x);

}  // namespace kiln::onnx
