#include "compiler/import/onnx/operators.h"

namespace kiln::onnx {

const OperatorTable& Operators() {
  static const OperatorTable* const kTable = [] {
    auto* table = new OperatorTable;
    for (const auto family :
         {ActivationOperators, ArithmeticOperators, AttentionOperators, ConstantOperators,
          ConvolutionOperators, IndexingOperators, MatrixOperators, MovementOperators,
          NormalizationOperators, PoolingOperators, QuantizationOperators, RecurrentOperators,
          ReductionOperators, ResamplingOperators, UnaryOperators}) {
      table->merge(family());
    }
    return table;
  }();
  return *kTable;
}

}  // namespace kiln::onnx
