#pragma once

#include "compiler/graph/builder.h"

// The activations that are both operators and options of the recurrent operators, and that
// compiler/lowering lacks.
namespace kiln::onnx {

NodeId Softsign(GraphBuilder& b, NodeId x);
NodeId ThresholdedRelu(GraphBuilder& b, NodeId x, double threshold);

}  // namespace kiln::onnx
