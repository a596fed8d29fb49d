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
          RegionOperators,         ResamplingOperators,     SelectionOperators,
          SequenceOperators,       SignalOperators,         UnaryOperators}) {
      table->merge(family());
    }
    return table;
  }();
  return *kTable;
}

const std::set<std::string>& BoundedOperators() {
  // clang-format off
  static const auto* const kNames = new std::set<std::string>{
      "Abs", "Acos", "Acosh", "Add", "And", "ArgMax", "ArgMin", "Asin", "Asinh", "Atan", "Atanh",
      "AveragePool", "BatchNormalization", "Bernoulli", "BitShift", "BitwiseAnd", "BitwiseNot",
      "BitwiseOr", "BitwiseXor", "Cast", "CastLike", "Ceil", "Celu", "Clip", "Compress", "Concat",
      "Conv", "ConvInteger", "ConvTranspose", "Cos", "Cosh", "CumProd", "CumSum", "DepthToSpace",
      "DequantizeLinear", "Div", "Dropout", "DynamicQuantizeLinear", "Elu", "Equal", "Erf", "Exp",
      "Expand", "Flatten", "Floor", "GRU", "Gather", "GatherElements", "GatherND", "Gelu", "Gemm",
      "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "Greater", "GreaterOrEqual",
      "GroupNormalization", "HardSigmoid", "HardSwish", "Hardmax", "Identity",
      "InstanceNormalization", "IsInf", "IsNaN", "LSTM", "LayerNormalization", "LeakyRelu", "Less",
      "LessOrEqual", "Log", "LogSoftmax", "LpNormalization", "LpPool", "MatMul", "MatMulInteger",
      "Max", "MaxPool", "Mean", "MeanVarianceNormalization", "Min", "Mish", "Mod", "Mul", "Neg",
      "NonMaxSuppression", "NonZero", "Not", "OneHot", "Or", "PRelu", "Pad", "Pow", "QLinearConv",
      "QLinearMatMul", "QuantizeLinear", "RMSNormalization", "RNN", "RandomNormalLike",
      "RandomUniformLike", "Reciprocal", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp",
      "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare", "Relu",
      "Reshape", "Resize", "Round", "Scatter", "ScatterElements", "ScatterND", "Selu", "Shape",
      "Shrink", "Sigmoid", "Sign", "SimplifiedLayerNormalization", "Sin", "Sinh", "Size", "Slice",
      "Softmax", "Softplus", "Softsign", "Split", "Sqrt", "Squeeze", "Sub", "Sum", "Swish", "Tan",
      "Tanh", "ThresholdedRelu", "Tile", "TopK", "Transpose", "Trilu", "Unsqueeze", "Upsample",
      "Where", "Xor", "com.microsoft.BiasGelu", "com.microsoft.DequantizeLinear",
      "com.microsoft.EmbedLayerNormalization", "com.microsoft.FastGelu", "com.microsoft.FusedConv",
      "com.microsoft.FusedGemm", "com.microsoft.FusedMatMul", "com.microsoft.Gelu",
      "com.microsoft.QuantizeLinear", "com.microsoft.QuickGelu",
      "com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization",
      "com.microsoft.Attention", "com.microsoft.DynamicQuantizeMatMul",
      "com.microsoft.MatMulIntegerToFloat", "com.microsoft.MatMulNBits", "com.microsoft.QAttention",
      "com.microsoft.QEmbedLayerNormalization", "com.microsoft.GatherBlockQuantized",
      "com.microsoft.GroupQueryAttention", "com.microsoft.MultiHeadAttention",
  };
  // clang-format on
  return *kNames;
}

NodeId LowerAs(GraphBuilder& b, Call& call, const std::string& name, Values inputs) {
  return call.WithInputs(std::move(inputs), [&] { return Operators().at(name)(b, call); });
}

Values AllInputs(Call& call) {
  Values inputs(call.input_count());
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.Has(i)) inputs[i] = call.AnyInput(i);
  }
  return inputs;
}

}  // namespace kiln::onnx
