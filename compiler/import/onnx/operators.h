#pragma once

#include <map>
#include <string>

#include "compiler/import/onnx/call.h"

// The table of standard operators. Each ops_*.cc file holds a family's lowerings and its rows.
namespace kiln::onnx {

// Returns the first output, and gives any others to the call.
using Lowering = NodeId (*)(GraphBuilder& b, Call& call);
using OperatorTable = std::map<std::string, Lowering>;

const OperatorTable& Operators();

// Not in the table: it holds graphs, so GraphLowering lowers it.
inline constexpr char kIfOperator[] = "If";

OperatorTable ActivationOperators();
OperatorTable ArithmeticOperators();
OperatorTable AttentionOperators();
OperatorTable ConstantOperators();
OperatorTable ConvolutionOperators();
OperatorTable IndexingOperators();
OperatorTable MatrixOperators();
OperatorTable MovementOperators();
OperatorTable NormalizationOperators();
OperatorTable PoolingOperators();
OperatorTable QuantizationOperators();
OperatorTable RecurrentOperators();
OperatorTable ReductionOperators();
OperatorTable ResamplingOperators();
OperatorTable UnaryOperators();

// The lowering of an operator that is a function of its one input.
template <NodeId (*kFunction)(GraphBuilder&, NodeId)>
NodeId Apply(GraphBuilder& b, Call& call) {
  return kFunction(b, call.Input(0));
}

}  // namespace kiln::onnx
