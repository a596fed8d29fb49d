// Quantised operators. Their products are computed in floats.
#include "compiler/import/onnx/convolution.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/quantization.h"

namespace kiln::onnx {
namespace {

NodeId ZeroPoint(GraphBuilder& b, Call& call, int input) {
  return call.Has(input) ? call.Input(input) : b.Scalar(0, ValueType::kInt);
}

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
  return call.Typed(Quantize(b, x, ReadQuantization(b, call, x), RangeOf(type)), type);
}

NodeId LowerDequantizeLinear(GraphBuilder& b, Call& call) {
  const NodeId q = call.Input(0);
  const DataType type = call.Type("output_dtype", call.type(1));
  return call.Typed(Dequantize(b, q, ReadQuantization(b, call, q)), type);
}

// The range of the input, widened to hold 0, is spread over that of uint8.
NodeId LowerDynamicQuantizeLinear(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Ints axes = AxisRange(0, b.rank(x));
  const NodeId low = Min(b, b.Reshape(b.Reduce(ScalarOp::kMin, x, axes), {}), 0);
  const NodeId high = Max(b, b.Reshape(b.Reduce(ScalarOp::kMax, x, axes), {}), 0);
  const NodeId step = Div(b, Sub(b, high, low), 255);
  const NodeId scale = Select(b, Equal(b, step, 0), 1, step);
  const QuantizedRange range = RangeOf(DataType::kUint8);
  const Quantization unshifted = {scale, b.Scalar(0, ValueType::kInt)};
  const NodeId zero_point = Quantize(b, Neg(b, low), unshifted, range);
  call.SetOutput(1, scale);
  call.SetOutput(2, zero_point, DataType::kUint8);
  return call.Typed(Quantize(b, x, {scale, zero_point}, range), DataType::kUint8);
}

// An operand of ConvInteger or MatMulInteger less its zero point, which is two inputs on.
NodeId Centered(GraphBuilder& b, Call& call, int input, int64_t axis) {
  const Quantization shift = {b.Scalar(1), ZeroPoint(b, call, input + 2), axis};
  return Dequantize(b, call.Input(input), shift);
}

NodeId AsInt32(GraphBuilder& b, Call& call, NodeId x) {
  return call.Typed(Cast(b, x, ValueType::kInt), DataType::kInt32);
}

NodeId LowerConvInteger(GraphBuilder& b, Call& call) {
  const NodeId x = Centered(b, call, 0, 1);
  return AsInt32(b, call, Convolve(b, call, x, Centered(b, call, 1, 0), std::nullopt));
}

NodeId LowerMatMulInteger(GraphBuilder& b, Call& call) {
  const NodeId x = Centered(b, call, 0, -2);
  return AsInt32(b, call, b.MatMul(x, Centered(b, call, 1, -1)));
}

// An operand of a QLinear operator, whose scale and zero point follow it.
NodeId RealOperand(GraphBuilder& b, Call& call, int input, int64_t axis) {
  const Quantization quantization = {call.Input(input + 1), call.Input(input + 2), axis};
  return Dequantize(b, call.Input(input), quantization);
}

NodeId QuantizedResult(GraphBuilder& b, Call& call, NodeId x) {
  const DataType type = call.type(7);
  return call.Typed(Quantize(b, x, {call.Input(6), call.Input(7)}, RangeOf(type)), type);
}

NodeId LowerQLinearConv(GraphBuilder& b, Call& call) {
  const NodeId x = RealOperand(b, call, 0, 1);
  const NodeId weights = RealOperand(b, call, 3, 0);
  std::optional<NodeId> bias = call.OptionalInput(8);
  if (bias) {
    const NodeId scale = b.Map(ScalarOp::kMul, {call.Input(1), call.Input(4)});
    bias = Mul(b, Cast(b, *bias, ValueType::kFloat), scale);
  }
  return QuantizedResult(b, call, Convolve(b, call, x, weights, bias));
}

NodeId LowerQLinearMatMul(GraphBuilder& b, Call& call) {
  const NodeId x = RealOperand(b, call, 0, -2);
  return QuantizedResult(b, call, b.MatMul(x, RealOperand(b, call, 3, -1)));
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
  };
}

}  // namespace kiln::onnx
