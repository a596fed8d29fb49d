// Operators that work element by element.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/quantization.h"

namespace kiln::tflite {
namespace {

using enum ScalarOp;

template <ScalarOp kOp>
Outputs MapOne(GraphBuilder& b, const Operator& op) {
  return {Unary(b, kOp, op.Input(0))};
}

template <ScalarOp kOp>
Outputs MapTwo(GraphBuilder& b, const Operator& op) {
  return {Binary(b, kOp, op.Input(0), op.Input(1))};
}

template <NodeId (*kFunction)(GraphBuilder&, NodeId)>
Outputs CallOne(GraphBuilder& b, const Operator& op) {
  return {kFunction(b, op.Input(0))};
}

template <NodeId (*kFunction)(GraphBuilder&, Operand, Operand)>
Outputs CallTwo(GraphBuilder& b, const Operator& op) {
  return {kFunction(b, op.Input(0), op.Input(1))};
}

template <NodeId (*kFunction)(GraphBuilder&, Operand, Operand)>
Outputs Divide(GraphBuilder& b, const Operator& op) {
  return {kFunction(b, op.Input(0), CheckedDivisor(b, op.Input(1)))};
}

template <ScalarOp kOp, typename Options>
Outputs Arithmetic(GraphBuilder& b, const Operator& op) {
  const NodeId y = kOp == kDiv ? CheckedDivisor(b, op.Input(1)) : op.Input(1);
  const NodeId result = Binary(b, kOp, op.Input(0), y);
  return {Activate(b, result, op.Options<Options>().activation())};
}

template <int kLow, int kHigh>
Outputs ClampTo(GraphBuilder& b, const Operator& op) {
  return {Clamp(b, op.Input(0), kLow, kHigh)};
}

// Reading an input and writing an output is all that the conversions of storage need.
Outputs Identity(GraphBuilder& /*b*/, const Operator& op) { return {op.Input(0)}; }

Outputs AddN(GraphBuilder& b, const Operator& op) {
  NodeId sum = op.Input(0);
  for (int i = 1; i < op.input_count(); ++i) sum = Add(b, sum, op.Input(i));
  return {sum};
}

Outputs SquaredDifference(GraphBuilder& b, const Operator& op) {
  return {Square(b, Sub(b, op.Input(0), op.Input(1)))};
}

Outputs Power(GraphBuilder& b, const Operator& op) {
  const NodeId base = op.Input(0);
  const NodeId exponent = op.Input(1);
  if (!IsInteger(b.type(base))) return {Binary(b, kPow, base, exponent)};
  b.FailRunIf(Less(b, exponent, 0), "an integer is raised to a negative power");
  return {IntegerPower(b, base, exponent)};
}

Outputs RightShift(GraphBuilder& b, const Operator& op) {
  const DataType type = DataTypeOf(op.DeclaredOutput().type).value_or(DataType::kInt32);
  const int longest = 8 * SizeOf(type) - 1;
  const NodeId count = Clamp(b, op.Input(1), 0, longest);
  return {Binary(b, kShiftRight, op.Input(0), count)};
}

Outputs SelectBroadcasting(GraphBuilder& b, const Operator& op) {
  return {Select(b, op.Input(0), op.Input(1), op.Input(2))};
}

// A vector of conditions picks along the first axis, not the last.
Outputs SelectRows(GraphBuilder& b, const Operator& op) {
  NodeId condition = op.Input(0);
  if (b.rank(condition) == 1 && b.rank(op.Input(1)) > 1) {
    Shape column(b.rank(op.Input(1)), 1);
    column[0] = -1;
    condition = b.Reshape(condition, column);
  }
  return {Select(b, condition, op.Input(1), op.Input(2))};
}

Outputs CastStored(GraphBuilder& b, const Operator& op) {
  const DataType type = DataTypeOf(op.DeclaredOutput().type).value_or(DataType::kFloat32);
  // The result is wrapped into an integer type as every computed one is.
  const NodeId x = op.StoredInput(0);
  return {IsFloat(type) ? ExplicitCast(b, x, type) : Cast(b, x, ValueTypeOf(type))};
}

Outputs LeakyReluByOption(GraphBuilder& b, const Operator& op) {
  return {LeakyRelu(b, op.Input(0), op.Options<fb::LeakyReluOptions>().alpha())};
}

Outputs LeakyReluByInput(GraphBuilder& b, const Operator& op) {
  return {LeakyRelu(b, op.Input(0), op.Input(1))};
}

Outputs UnitElu(GraphBuilder& b, const Operator& op) { return {Elu(b, op.Input(0))}; }

Outputs EitherGelu(GraphBuilder& b, const Operator& op) {
  const bool approximate = op.Options<fb::GeluOptions>().approximate();
  return {approximate ? GeluTanh(b, op.Input(0)) : Gelu(b, op.Input(0))};
}

// The range is shifted so that zero is one of its steps.
Outputs FakeQuant(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::FakeQuantOptions>();
  if (options.num_bits() < 2 || options.num_bits() > 16 || !(options.min() < options.max())) {
    return {b.Fail(absl::StrCat("cannot divide ", options.min(), " to ", options.max(), " into ",
                                options.num_bits(), " bits"))};
  }
  const QuantizedRange range = {options.narrow_range() ? 1 : 0, (1 << options.num_bits()) - 1};
  const auto low = static_cast<float>(range.min);
  const auto high = static_cast<float>(range.max);
  const float scale = (options.max() - options.min()) / (high - low);
  const float zero_point = std::round(std::clamp(low - options.min() / scale, low, high));
  return {FakeQuantize(b, op.Input(0), {b.Scalar(scale), b.Scalar(zero_point)}, range)};
}

constexpr OperatorRule kElementwiseRules[] = {
    {"ABS", MapOne<kAbs>},
    {"ADD", Arithmetic<kAdd, fb::AddOptions>},
    {"ADD_N", AddN},
    {"ATAN2", MapTwo<kAtan2>},
    {"BITWISE_XOR", MapTwo<kXor>},
    {"CAST", CastStored},
    {"CEIL", MapOne<kCeil>},
    {"COS", MapOne<kCos>},
    {"DENSIFY", Identity, Results::kMoved},
    {"DEQUANTIZE", Identity},
    {"DIV", Arithmetic<kDiv, fb::DivOptions>},
    {"ELU", UnitElu},
    {"EQUAL", CallTwo<Equal>},
    {"EXP", MapOne<kExp>},
    {"FAKE_QUANT", FakeQuant},
    {"FLOOR", MapOne<kFloor>},
    {"FLOOR_DIV", Divide<FloorDiv>},
    {"FLOOR_MOD", Divide<FloorMod>},
    {"GELU", EitherGelu},
    {"GREATER", CallTwo<Greater>},
    {"GREATER_EQUAL", CallTwo<GreaterEqual>},
    {"HARD_SWISH", CallOne<HardSwish>},
    {"LEAKY_RELU", LeakyReluByOption},
    {"LESS", CallTwo<Less>},
    {"LESS_EQUAL", CallTwo<LessEqual>},
    {"LOG", MapOne<kLog>},
    {"LOGICAL_AND", MapTwo<kAnd>},
    {"LOGICAL_NOT", MapOne<kNot>},
    {"LOGICAL_OR", MapTwo<kOr>},
    {"LOGISTIC", MapOne<kSigmoid>},
    {"MAXIMUM", MapTwo<kMax>, Results::kMoved},
    {"MINIMUM", MapTwo<kMin>, Results::kMoved},
    {"MUL", Arithmetic<kMul, fb::MulOptions>},
    {"NEG", MapOne<kNeg>},
    {"NOT_EQUAL", CallTwo<NotEqual>},
    {"POW", Power},
    {"PRELU", LeakyReluByInput},
    {"QUANTIZE", Identity},
    {"RELU", CallOne<Relu>, Results::kMoved},
    {"RELU6", ClampTo<0, 6>},
    {"RELU_0_TO_1", ClampTo<0, 1>},
    {"RELU_N1_TO_1", ClampTo<-1, 1>},
    {"RIGHT_SHIFT", RightShift},
    {"ROUND", MapOne<kRound>},
    {"RSQRT", MapOne<kRsqrt>},
    {"SELECT", SelectRows, Results::kMoved},
    {"SELECT_V2", SelectBroadcasting, Results::kMoved},
    {"SIGN", MapOne<kSign>},
    {"SIN", MapOne<kSin>},
    {"SQRT", MapOne<kSqrt>},
    {"SQUARE", CallOne<Square>},
    {"SQUARED_DIFFERENCE", SquaredDifference},
    {"SUB", Arithmetic<kSub, fb::SubOptions>},
    {"TANH", MapOne<kTanh>},
};

}  // namespace

std::span<const OperatorRule> ElementwiseRules() { return kElementwiseRules; }

}  // namespace kiln::tflite
