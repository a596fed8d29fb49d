#include "compiler/import/onnx/operators.h"

namespace kiln::onnx {

const OperatorTable& Operators() {
  static const OperatorTable* const kTable = [] {
    auto* table = new OperatorTable;
    for (const auto family :
         {ActivationOperators,     ArithmeticOperators,     AttentionOperators,
          ConstantOperators,       ConvolutionOperators,    FusedOperators,
          FusedAttentionOperators, FusedQuantizedOperators, IndexingOperators,
          LossOperators,           MatrixOperators,         MovementOperators,
          NormalizationOperators,  PoolingOperators,        QuantizationOperators,
          RandomOperators,         RecurrentOperators,      ReductionOperators,
          RegionOperators,         ResamplingOperators,     SequenceOperators,
          SignalOperators,         UnaryOperators}) {
      table->merge(family());
    }
    return table;
  }();
  return *kTable;
}

NodeId LowerAs(GraphBuilder& b, Call& call, const std::string& name, Values inputs) {
  return call.WithInputs(std::move(inputs), [&] { return Operators().at(name)(b, call); });
}

}  // namespace kiln::onnx
