#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/import/onnx/call.h"

// The table of operators, without those of control.h. Each ops_*.cc file holds a family's lowerings
// and its rows. An operator that is not standard has its domain and a dot before its name.
namespace kiln::onnx {

// Returns the first output, and gives any others to the call.
using Lowering = NodeId (*)(GraphBuilder& b, Call& call);
using OperatorTable = std::map<std::string, Lowering>;

const OperatorTable& Operators();

// The operators whose lowerings are right for bounded inputs.
const std::set<std::string>& BoundedOperators();

// Lowers the operator `name` of the table on other inputs, with the call's attributes and outputs.
NodeId LowerAs(GraphBuilder& b, Call& call, const std::string& name, Values inputs);
// The call's own inputs, for LowerAs.
Values AllInputs(Call& call);

OperatorTable ActivationOperators();
OperatorTable ArithmeticOperators();
OperatorTable AttentionOperators();
OperatorTable ConstantOperators();
OperatorTable ConvolutionOperators();
OperatorTable FusedOperators();
OperatorTable FusedAttentionOperators();
OperatorTable FusedQuantizedOperators();
OperatorTable IndexingOperators();
OperatorTable LossOperators();
OperatorTable MatrixOperators();
OperatorTable MovementOperators();
OperatorTable NormalizationOperators();
OperatorTable PoolingOperators();
OperatorTable QuantizationOperators();
OperatorTable RandomOperators();
OperatorTable RecurrentOperators();
OperatorTable ReductionOperators();
OperatorTable RegionOperators();
OperatorTable ResamplingOperators();
OperatorTable SelectionOperators();
OperatorTable SequenceOperators();
OperatorTable SignalOperators();
OperatorTable UnaryOperators();

// The lowering of an operator that is a function of its one input.
template <NodeId (*kFunction)(GraphBuilder&, NodeId)>
NodeId Apply(GraphBuilder& b, Call& call) {
  return kFunction(b, call.Input(0));
}

}  // namespace kiln::onnx
