#include "compiler/lowering/quantization.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "compiler/lowering/math.h"

namespace kiln {
namespace {

template <typename T>
constexpr QuantizedRange kRange = {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

ValueType TypeFor(QuantizedRange range) {
  return range.max > kRange<int32_t>.max ? ValueType::kLong : ValueType::kInt;
}

// A scale or zero point as floats that broadcast against `x`.
NodeId Parameter(GraphBuilder& b, NodeId parameter, NodeId x, int64_t axis) {
  parameter = Cast(b, parameter, ValueType::kFloat);
  const int64_t count = ElementCount(b.shape(parameter));
  if (count == 1) return b.Reshape(parameter, {});
  if (b.rank(parameter) != 1) return parameter;
  if (count != b.extent(x, axis)) {
    return b.Fail(absl::StrCat(count, " quantisation parameters do not fit axis ", axis, " of ",
                               ToString(b.shape(x))));
  }
  if (!b.ok()) return parameter;
  Shape shape(b.rank(x), 1);
  shape[b.Axis(axis, b.rank(x))] = count;
  return b.Reshape(parameter, shape);
}

NodeId Round(GraphBuilder& b, NodeId x, Ties ties) {
  if (ties == Ties::kToEven) return Unary(b, ScalarOp::kRound, x);
  const NodeId magnitude = Floor(b, Add(b, Abs(b, x), 0.5));
  return Mul(b, Unary(b, ScalarOp::kSign, x), magnitude);
}

// The quantised value less its zero point, as a float.
NodeId Steps(GraphBuilder& b, NodeId x, NodeId scale, NodeId zero_point, QuantizedRange range,
             Ties ties) {
  const NodeId low = Sub(b, static_cast<double>(range.min), zero_point);
  const NodeId high = Sub(b, static_cast<double>(range.max), zero_point);
  return Clamp(b, Round(b, Div(b, x, scale), ties), low, high);
}

}  // namespace

QuantizedRange RangeOf(DataType type) {
  switch (type) {
    case DataType::kInt8:
      return kRange<int8_t>;
    case DataType::kUint8:
      return kRange<uint8_t>;
    case DataType::kInt16:
      return kRange<int16_t>;
    case DataType::kUint16:
      return kRange<uint16_t>;
    case DataType::kUint32:
      return kRange<uint32_t>;
    case DataType::kInt64:
      return kRange<int64_t>;
    case DataType::kUint64:
      return {0, kRange<int64_t>.max};
    default:
      return kRange<int32_t>;
  }
}

NodeId SaturateTo(GraphBuilder& b, NodeId x, QuantizedRange range) {
  x = Cast(b, x, TypeFor(range));
  return Clamp(b, x, static_cast<double>(range.min), static_cast<double>(range.max));
}

NodeId Dequantize(GraphBuilder& b, NodeId q, const Quantization& quantization) {
  const NodeId scale = Parameter(b, quantization.scale, q, quantization.axis);
  const NodeId zero_point = Parameter(b, quantization.zero_point, q, quantization.axis);
  return Mul(b, Sub(b, Cast(b, q, ValueType::kFloat), zero_point), scale);
}

NodeId Quantize(GraphBuilder& b, NodeId x, const Quantization& quantization, QuantizedRange range,
                Ties ties) {
  const NodeId scale = Parameter(b, quantization.scale, x, quantization.axis);
  const NodeId zero_point = Parameter(b, quantization.zero_point, x, quantization.axis);
  const NodeId steps = Steps(b, x, scale, zero_point, range, ties);
  const NodeId stored = Add(b, steps, zero_point);
  for (const DataType bytes : {DataType::kUint8, DataType::kInt8}) {
    const bool fits = range.min >= RangeOf(bytes).min && range.max <= RangeOf(bytes).max;
    if (fits && IsReadOnDemand(b.node(stored))) return b.Encoded(stored, *EncodingOf(bytes));
  }
  // The end of a wider range is no float, so the steps may pass it.
  return TypeFor(range) == ValueType::kInt ? Cast(b, stored, ValueType::kInt)
                                           : SaturateTo(b, stored, range);
}

NodeId FakeQuantize(GraphBuilder& b, NodeId x, const Quantization& quantization,
                    QuantizedRange range, Ties ties) {
  const NodeId scale = Parameter(b, quantization.scale, x, quantization.axis);
  const NodeId zero_point = Parameter(b, quantization.zero_point, x, quantization.axis);
  return Mul(b, Steps(b, x, scale, zero_point, range, ties), scale);
}

}  // namespace kiln
