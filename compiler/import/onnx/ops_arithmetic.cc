// Elementwise functions of several tensors.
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

template <ScalarOp kOp>
NodeId LowerArithmetic(GraphBuilder& b, Call& call) {
  const auto [x, y] = Operands(b, call);
  return Cast(b, Binary(b, kOp, x, kOp == kDiv ? CheckedDivisor(b, y) : y), call.type(0));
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
  NodeId result = call.Input(0);
  for (int i = 1; i < call.input_count(); ++i) result = Binary(b, kOp, result, call.Input(i));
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
  CheckedDivisor(b, y);
  return call.Flag("fmod") ? Binary(b, kRem, x, y) : FloorMod(b, x, y);
}

// A float power of integers would not be exact.
NodeId LowerPow(GraphBuilder& b, Call& call) {
  const auto [x, y] = Operands(b, call);
  if (IsReal(b.type(x))) return Binary(b, kPow, x, Cast(b, y, b.type(x)));
  if (IsInteger(b.type(y))) return IntegerPower(b, x, y);
  const NodeId whole = IntegerPower(b, x, Cast(b, y, ValueType::kInt));
  const NodeId real = Binary(b, kPow, Cast(b, x, b.type(y)), y);
  const NodeId is_whole = Equal(b, y, Floor(b, y));
  return Select(b, is_whole, whole, Cast(b, real, b.type(x)));
}

// A count outside the type's width shifts everything out.
NodeId LowerBitShift(GraphBuilder& b, Call& call) {
  const auto [x, count] = Operands(b, call);
  const auto op =
      call.Choice<ScalarOp>("direction", {{"LEFT", kShiftLeft}, {"RIGHT", kShiftRight}});
  const int longest = b.type(x) == ValueType::kLong ? 63 : 31;
  const NodeId emptied = op == kShiftLeft ? b.Scalar(0, b.type(x)) : Binary(b, op, x, longest);
  const NodeId is_within = Equal(b, Binary(b, kAnd, count, ~longest), 0);
  return Cast(b, Select(b, is_within, Binary(b, op, x, count), emptied), call.type(0));
}

NodeId LowerWhere(GraphBuilder& b, Call& call) {
  const NodeId result = b.Map(kSelect, {call.Input(0), call.Input(1), call.Input(2)});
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
