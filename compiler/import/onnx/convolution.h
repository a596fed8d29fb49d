#pragma once

#include <optional>

#include "compiler/import/onnx/call.h"

namespace kiln::onnx {

// The convolution of floats that the call's attributes describe, all in ONNX's layouts.
NodeId Convolve(GraphBuilder& b, Call& call, NodeId x, NodeId weights, std::optional<NodeId> bias);

}  // namespace kiln::onnx
