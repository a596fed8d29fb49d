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

NodeId Parameter(GraphBuilder& b, NodeId parameter, NodeId x, int64_t axis) {
  return AlignedParameter(b, Cast(b, parameter, ValueType::kFloat), x, axis);
}

bool Holds(DataType type, QuantizedRange range) {
  return range.min >= RangeOf(type).min && range.max <= RangeOf(type).max;
}

NodeId Round(GraphBuilder& b, NodeId x, Ties ties) {
  if (ties == Ties::kToEven) return Unary(b, ScalarOp::kRound, x);
  const NodeId magnitude = Floor(b, Add(b, Abs(b, x), 0.5));
  return Mul(b, Unary(b, ScalarOp::kSign, x), magnitude);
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

NodeId CodesOfInt8(GraphBuilder& b, NodeId x) {
  const Node& node = b.node(x);
  if (Applies(node, {ScalarOp::kSub}) && SoleValue(b.node(node.operands[1])) == kInt8CodeOffset) {
    return node.operands[0];
  }
  return Add(b, x, kInt8CodeOffset);
}

NodeId AlignedParameter(GraphBuilder& b, NodeId parameter, NodeId x, int64_t axis) {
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

NodeId Dequantize(GraphBuilder& b, NodeId q, const Quantization& quantization) {
  const NodeId scale = Parameter(b, quantization.scale, q, quantization.axis);
  const NodeId zero_point = Parameter(b, quantization.zero_point, q, quantization.axis);
  return Mul(b, Sub(b, Cast(b, q, ValueType::kFloat), zero_point), scale);
}

NodeId Quantize(GraphBuilder& b, NodeId x, const Quantization& quantization, QuantizedRange range,
                Ties ties) {
  const NodeId scale = Parameter(b, quantization.scale, x, quantization.axis);
  const NodeId zero_point = Parameter(b, quantization.zero_point, x, quantization.axis);
  return RoundSteps(b, Div(b, x, scale), zero_point, range, ties);
}

// It saturates as ints, whose range can be proved.
NodeId RoundSteps(GraphBuilder& b, NodeId steps, NodeId zero_point, QuantizedRange range,
                  Ties ties) {
  const NodeId whole = Round(b, steps, ties);
  zero_point = Cast(b, zero_point, ValueType::kFloat);
  const bool is_unsigned = Holds(DataType::kUint8, range);
  const bool is_signed = !is_unsigned && Holds(DataType::kInt8, range);
  if ((is_unsigned || is_signed) && IsReadOnDemand(b.node(whole)) && b.IsConstant(zero_point)) {
    const NodeId stored = Clamp(b, Add(b, whole, zero_point), static_cast<double>(range.min),
                                static_cast<double>(range.max));
    return b.Encoded(stored, is_signed ? Encoding::kInt8 : Encoding::kUint8);
  }
  const int64_t offset = is_signed ? kInt8CodeOffset : 0;
  NodeId codes;
  if (const auto known = SoleValue(b.node(zero_point)); known && (is_signed || is_unsigned)) {
    // Rounding and converting are then one instruction.
    const auto zero = static_cast<int64_t>(*known);
    codes = Add(b, SaturateTo(b, whole, {range.min - zero, range.max - zero}),
                static_cast<double>(zero + offset));
  } else {
    codes = SaturateTo(b, Add(b, whole, Add(b, zero_point, static_cast<double>(offset))),
                       {range.min + offset, range.max + offset});
  }
  return is_signed ? Sub(b, codes, kInt8CodeOffset) : codes;
}

NodeId FakeQuantize(GraphBuilder& b, NodeId x, const Quantization& quantization,
                    QuantizedRange range, Ties ties) {
  const NodeId scale = Parameter(b, quantization.scale, x, quantization.axis);
  const NodeId zero_point = Parameter(b, quantization.zero_point, x, quantization.axis);
  const NodeId low = Sub(b, static_cast<double>(range.min), zero_point);
  const NodeId high = Sub(b, static_cast<double>(range.max), zero_point);
  return Mul(b, Clamp(b, Round(b, Div(b, x, scale), ties), low, high), scale);
}

}  // namespace kiln
