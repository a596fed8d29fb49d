// Elementwise functions of several tensors.
#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"

namespace kiln::onnx {
namespace {

using enum ScalarOp;

// Before opset 7, attributes say where the second operand's axes lie among the first's.
std::pair<NodeId, NodeId> Operands(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const NodeId y = call.Input(1);
  if (call.opset() >= 7) return {x, y};
  const bool aligns = call.Flag("broadcast") && call.Has("axis") && b.rank(y) > 0;
  const int64_t axis = call.Int("axis", 0);
  return {x, aligns ? AlignWithAxis(b, y, x, axis) : y};
}

// Arithmetic on constants of a wide integer type must not wrap around where the model's would not.
void CheckFoldedRange(GraphBuilder& b, ScalarOp op, NodeId x, NodeId y) {
  if (b.ConstantValue(x) == nullptr || b.ConstantValue(y) == nullptr) return;
  const NodeId estimate = b.Map(op, {Cast(b, x, ValueType::kFloat), Cast(b, y, ValueType::kFloat)});
  const Tensor* known = b.ConstantValue(estimate);
  const auto too_large = [](float element) { return std::abs(element) > 0x1p31F; };
  if (known != nullptr && std::ranges::any_of(known->As<float>(), too_large)) {
    b.Fail("the result does not fit 32 bits", absl::StatusCode::kOutOfRange);
  }
}

template <ScalarOp kOp>
NodeId LowerArithmetic(GraphBuilder& b, Call& call) {
  const auto [x, y] = Operands(b, call);
  if (IsWideInteger(call.type(0)) && kOp != kDiv) CheckFoldedRange(b, kOp, x, y);
  return Cast(b, Binary(b, kOp, x, y), call.type(0));
}

template <ScalarOp kOp>
NodeId LowerBinary(GraphBuilder& b, Call& call) {
  const auto [x, y] = Operands(b, call);
  return Binary(b, kOp, x, y);
}

template <ScalarOp kOp>
NodeId LowerSwapped(GraphBuilder& b, Call& call) {
  const auto [x, y] = Operands(b, call);
  return Binary(b, kOp, y, x);
}

template <ScalarOp kOp>
NodeId LowerExtreme(GraphBuilder& b, Call& call) {
  NodeId result = call.MovedInput(0);
  for (int i = 1; i < call.input_count(); ++i) result = Binary(b, kOp, result, call.MovedInput(i));
  return result;
}

NodeId LowerSum(GraphBuilder& b, Call& call) {
  NodeId sum = call.Input(0);
  for (int i = 1; i < call.input_count(); ++i) sum = Add(b, sum, call.Input(i));
  return sum;
}

NodeId LowerMean(GraphBuilder& b, Call& call) {
  return Div(b, LowerSum(b, call), call.input_count());
}

NodeId LowerMod(GraphBuilder& b, Call& call) {
  const auto [x, y] = Operands(b, call);
  return call.Flag("fmod") ? Binary(b, kRem, x, y) : FloorMod(b, x, y);
}

// By squaring, since a float power is not exact. Past five bits of exponent only -1, 0 and 1 have
// powers that fit, and for them the parity decides.
NodeId IntegerPower(GraphBuilder& b, NodeId base, NodeId exponent) {
  constexpr int kBits = 5;
  const NodeId size = Abs(b, exponent);
  const NodeId count = Min(b, size, Add(b, Binary(b, kAnd, size, 1), (1 << kBits) - 2));
  NodeId power = b.Scalar(1, ValueType::kInt);
  NodeId factor = base;
  for (int bit = 0; bit < kBits; ++bit) {
    const NodeId is_set = Cast(b, Binary(b, kAnd, count, 1 << bit), ValueType::kBool);
    power = Mul(b, power, Select(b, is_set, factor, 1));
    factor = Square(b, factor);
  }
  const NodeId is_negative = Less(b, exponent, 0);
  return Select(b, And(b, is_negative, Greater(b, Abs(b, base), 1)), 0, power);
}

NodeId LowerPow(GraphBuilder& b, Call& call) {
  const auto [x, y] = Operands(b, call);
  const NodeId exponent = Cast(b, y, ValueType::kFloat);
  const NodeId real = Binary(b, kPow, Cast(b, x, ValueType::kFloat), exponent);
  if (b.type(x) == ValueType::kFloat) return real;
  if (IsWideInteger(call.type(0))) CheckFoldedRange(b, kPow, x, y);
  const NodeId whole = IntegerPower(b, x, Cast(b, y, ValueType::kInt));
  if (b.type(y) == ValueType::kInt) return whole;
  const NodeId is_whole = Equal(b, exponent, Floor(b, exponent));
  return Select(b, is_whole, whole, Cast(b, real, ValueType::kInt));
}

// A count outside the type's width shifts everything out.
NodeId LowerBitShift(GraphBuilder& b, Call& call) {
  const auto [x, count] = Operands(b, call);
  const auto op =
      call.Choice<ScalarOp>("direction", {{"LEFT", kShiftLeft}, {"RIGHT", kShiftRight}});
  const NodeId emptied = op == kShiftLeft ? b.Scalar(0, ValueType::kInt) : Binary(b, op, x, 31);
  const NodeId is_within = Equal(b, Binary(b, kShiftRight, count, 5), 0);
  return Cast(b, Select(b, is_within, Binary(b, op, x, count), emptied), call.type(0));
}

NodeId LowerWhere(GraphBuilder& b, Call& call) {
  const NodeId result = b.Map(kSelect, {call.Input(0), call.MovedInput(1), call.MovedInput(2)});
  return call.Typed(result, call.type(1));
}

}  // namespace

OperatorTable ArithmeticOperators() {
  return {
      {"Add", LowerArithmetic<kAdd>},
      {"And", LowerBinary<kAnd>},
      {"BitShift", LowerBitShift},
      {"BitwiseAnd", LowerBinary<kAnd>},
      {"BitwiseOr", LowerBinary<kOr>},
      {"BitwiseXor", LowerBinary<kXor>},
      {"Div", LowerArithmetic<kDiv>},
      {"Equal", LowerBinary<kEqual>},
      {"Greater", LowerSwapped<kLess>},
      {"GreaterOrEqual", LowerSwapped<kLessEqual>},
      {"Less", LowerBinary<kLess>},
      {"LessOrEqual", LowerBinary<kLessEqual>},
      {"Max", LowerExtreme<kMax>},
      {"Mean", LowerMean},
      {"Min", LowerExtreme<kMin>},
      {"Mod", LowerMod},
      {"Mul", LowerArithmetic<kMul>},
      {"Or", LowerBinary<kOr>},
      {"Pow", LowerPow},
      {"Sub", LowerArithmetic<kSub>},
      {"Sum", LowerSum},
      {"Where", LowerWhere},
      {"Xor", LowerBinary<kXor>},
  };
}

}  // namespace kiln::onnx
