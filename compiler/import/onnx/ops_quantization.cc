// Quantised operators.
#include "compiler/import/onnx/convolution.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/quantized.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/quantization.h"

namespace kiln::onnx {
namespace {

// Inputs 1 and 2, per tensor, per axis or per block along an axis.
Quantization ReadQuantization(GraphBuilder& b, Call& call, NodeId x) {
  Quantization quantization = {call.Input(1), ZeroPoint(b, call, 2), call.Int("axis", 1)};
  const int64_t block_size = call.Int("block_size", 0);
  if (block_size <= 0) return quantization;
  const NodeId positions = Iota(b, b.extent(x, quantization.axis));
  const NodeId blocks = Div(b, positions, static_cast<double>(block_size));
  for (NodeId* parameter : {&quantization.scale, &quantization.zero_point}) {
    if (b.rank(*parameter) > 0) *parameter = b.Gather(*parameter, blocks, quantization.axis);
  }
  return quantization;
}

NodeId LowerQuantizeLinear(GraphBuilder& b, Call& call) {
  // The first concerns only 8-bit floats, and the second allows a coarser division.
  call.IgnoreAttribute("saturate");
  call.IgnoreAttribute("precision");
  const NodeId x = Cast(b, call.Input(0), ValueType::kFloat);
  const DataType type = call.Type("output_dtype", call.Has(2) ? call.type(2) : DataType::kUint8);
  const std::optional<Encoding> narrow = call.Has(2) ? call.narrow_type(2) : std::nullopt;
  QuantizedRange range = RangeOf(type);
  if (narrow) range = {LeastOf(*narrow), LeastOf(*narrow) + (1 << BitsOf(*narrow)) - 1};
  NodeId q = Quantize(b, x, ReadQuantization(b, call, x), range);
  // Weights that a model quantises itself are packed like those that it stores so.
  if (const Tensor* known = b.ConstantValue(q); known != nullptr && SizeOf(type) == 1) {
    if (absl::StatusOr<Tensor> bytes = Convert(*known, type); bytes.ok()) {
      bytes->shape = b.shape(q);
      q = b.Constant(*std::move(bytes));
    }
  }
  return call.Typed(q, type, narrow);
}

NodeId LowerDequantizeLinear(GraphBuilder& b, Call& call) {
  const NodeId q = call.Input(0);
  const DataType type = call.Type("output_dtype", call.type(1));
  const NodeId scale = call.Input(1);
  const NodeId zero_point = ZeroPoint(b, call, 2);
  const int64_t block_size = call.Int("block_size", 0);
  if (block_size > 0 && b.rank(scale) == b.rank(q) && b.IsConstant(q) && b.IsConstant(scale) &&
      b.IsConstant(zero_point)) {
    const int axis = b.Axis(call.Int("axis", 1), b.rank(q));
    if (!b.ok()) return q;
    Ints block(b.rank(q), 1);
    block[axis] = block_size;
    return call.Typed(b.Dequantize(q, scale, zero_point, std::move(block)), type);
  }
  return call.Typed(Dequantize(b, q, ReadQuantization(b, call, q)), type);
}

NodeId LowerDynamicQuantizeLinear(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Quantization quantization = DynamicQuantization(b, x);
  call.SetOutput(1, quantization.scale);
  call.SetOutput(2, quantization.zero_point, DataType::kUint8);
  return call.Typed(Quantize(b, x, quantization, RangeOf(DataType::kUint8)), DataType::kUint8);
}

// Which of a call's inputs hold the weights and the zero points. The first is the other operand.
struct ProductInputs {
  int zero_point, weights, weights_zero_point;
};
constexpr ProductInputs kIntegerInputs = {2, 1, 3};
constexpr ProductInputs kQLinearInputs = {2, 3, 5};

NodeId ConvSums(GraphBuilder& b, Call& call, ProductInputs inputs, std::optional<NodeId> bias) {
  const Factor x = ReadFactor(b, call, 0, inputs.zero_point, 1);
  const Factor weights = ReadFactor(b, call, inputs.weights, inputs.weights_zero_point, 0);
  return ConvolveIntegers(b, call, x, weights, bias);
}

NodeId MatMulSums(GraphBuilder& b, Call& call, ProductInputs inputs) {
  const Factor x = ReadFactor(b, call, 0, inputs.zero_point, -2);
  return IntegerMatMul(b, x, ReadFactor(b, call, inputs.weights, inputs.weights_zero_point, -1));
}

NodeId LowerConvInteger(GraphBuilder& b, Call& call) {
  return call.Typed(ConvSums(b, call, kIntegerInputs, std::nullopt), DataType::kInt32);
}

NodeId LowerMatMulInteger(GraphBuilder& b, Call& call) {
  return call.Typed(MatMulSums(b, call, kIntegerInputs), DataType::kInt32);
}

// From the sums of a QLinear operator, whose operands' scales lie along these axes.
NodeId QLinearResult(GraphBuilder& b, Call& call, NodeId sums, int64_t axis, int64_t weights_axis) {
  const NodeId scale = AlignedParameter(b, call.Input(1), sums, axis);
  const NodeId both = Mul(b, scale, AlignedParameter(b, call.Input(4), sums, weights_axis));
  const DataType type = call.type(7);
  const Quantization quantization = {call.Input(6), call.Input(7)};
  return call.Typed(Requantize(b, {{sums, both}}, quantization, RangeOf(type)), type);
}

NodeId LowerQLinearConv(GraphBuilder& b, Call& call) {
  return QLinearResult(b, call, ConvSums(b, call, kQLinearInputs, call.OptionalInput(8)), 1, 1);
}

NodeId LowerQLinearMatMul(GraphBuilder& b, Call& call) {
  return QLinearResult(b, call, MatMulSums(b, call, kQLinearInputs), -2, -1);
}

}  // namespace

OperatorTable QuantizationOperators() {
  return {
      {"ConvInteger", LowerConvInteger},
      {"DequantizeLinear", LowerDequantizeLinear},
      {"DynamicQuantizeLinear", LowerDynamicQuantizeLinear},
      {"MatMulInteger", LowerMatMulInteger},
      {"QLinearConv", LowerQLinearConv},
      {"QLinearMatMul", LowerQLinearMatMul},
      {"QuantizeLinear", LowerQuantizeLinear},
      {"com.microsoft.DequantizeLinear", LowerDequantizeLinear},
      {"com.microsoft.QuantizeLinear", LowerQuantizeLinear},
  };
}

}  // namespace kiln::onnx
