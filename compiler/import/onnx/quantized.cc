#include "compiler/import/onnx/quantized.h"

#include "compiler/import/onnx/layout.h"
#include "compiler/lowering/math.h"

namespace kiln::onnx {

NodeId ZeroPoint(GraphBuilder& b, Call& call, int input) {
  return call.Has(input) ? call.Input(input) : b.Scalar(0, ValueType::kInt);
}

Factor AsFactor(GraphBuilder& b, NodeId x, DataType type, NodeId zero_point, int64_t axis) {
  zero_point = AlignedParameter(b, zero_point, x, axis);
  if (type != DataType::kInt8 || b.IsConstant(x)) return {x, zero_point};
  return {CodesOfInt8(b, x), Add(b, zero_point, kInt8CodeOffset)};
}

Factor ReadFactor(GraphBuilder& b, Call& call, int input, int zero_point, int64_t axis) {
  const DataType type = call.type(input);
  if (type != DataType::kInt8 && type != DataType::kUint8) Refuse(b, "the dtype " + Name(type));
  return AsFactor(b, call.Input(input), type, ZeroPoint(b, call, zero_point), axis);
}

NodeId RealValue(GraphBuilder& b, const ScaledTerm& term) {
  NodeId steps = Cast(b, term.values, ValueType::kFloat);
  if (term.zero_point) steps = Sub(b, steps, Cast(b, *term.zero_point, ValueType::kFloat));
  return Mul(b, steps, term.scale);
}

NodeId Requantize(GraphBuilder& b, const std::vector<ScaledTerm>& terms,
                  const Quantization& quantization, QuantizedRange range) {
  const NodeId step = b.Reshape(quantization.scale, {});
  std::vector<NodeId> products;
  // All the zero points together take one addition.
  std::optional<NodeId> steps;
  for (const ScaledTerm& term : terms) {
    const NodeId ratio = Div(b, term.scale, step);
    products.push_back(RealValue(b, {term.values, ratio}));
    if (!term.zero_point) continue;
    const NodeId share = Neg(b, RealValue(b, {*term.zero_point, ratio}));
    steps = steps ? Add(b, *steps, share) : share;
  }
  for (const NodeId product : products) steps = steps ? Add(b, product, *steps) : product;
  return RoundSteps(b, steps.value_or(step), b.Reshape(quantization.zero_point, {}), range);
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
