#include "compiler/import/onnx/quantized.h"

#include "compiler/import/onnx/layout.h"
#include "compiler/lowering/math.h"

namespace kiln::onnx {

NodeId ZeroPoint(GraphBuilder& b, Call& call, int input) {
  return call.Has(input) ? call.Input(input) : b.Scalar(0, ValueType::kInt);
}

NodeId Centered(GraphBuilder& b, Call& call, int input, int zero_point, int64_t axis) {
  if (SizeOf(call.type(input)) != 1) return Refuse(b, "the dtype " + Name(call.type(input)));
  return Dequantize(b, call.Input(input), {b.Scalar(1), ZeroPoint(b, call, zero_point), axis});
}

Quantization DynamicQuantization(GraphBuilder& b, NodeId x) {
  const Ints axes = AxisRange(0, b.rank(x));
  const NodeId low = Min(b, b.Reshape(b.Reduce(ScalarOp::kMin, x, axes), {}), 0);
  const NodeId high = Max(b, b.Reshape(b.Reduce(ScalarOp::kMax, x, axes), {}), 0);
  const NodeId step = Div(b, Sub(b, high, low), 255);
  const NodeId scale = Select(b, Equal(b, step, 0), 1, step);
  const Quantization unshifted = {scale, b.Scalar(0, ValueType::kInt)};
  return {scale, Quantize(b, Neg(b, low), unshifted, RangeOf(DataType::kUint8))};
}

}  // namespace kiln::onnx
