#pragma once

#include <optional>

#include "compiler/import/onnx/call.h"
#include "compiler/lowering/integer_products.h"

namespace kiln::onnx {

// The convolution of floats that the call's attributes describe, all in ONNX's layouts.
NodeId Convolve(GraphBuilder& b, Call& call, NodeId x, NodeId weights, std::optional<NodeId> bias);
// The same as int sums. The weights have one zero point, or one for each output channel.
NodeId ConvolveIntegers(GraphBuilder& b, Call& call, Factor x, Factor weights,
                        std::optional<NodeId> bias);

}  // namespace kiln::onnx
