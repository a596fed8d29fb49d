// Elementwise functions of one tensor, and casts.
#include <limits>
#include <numbers>

#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"

namespace kiln::onnx {
namespace {

using enum ScalarOp;

template <ScalarOp kOp>
NodeId LowerScalarOp(GraphBuilder& b, Call& call) {
  return Unary(b, kOp, call.Input(0));
}

// For operators whose result can leave the range of a narrow integer.
template <ScalarOp kOp>
NodeId LowerWrapping(GraphBuilder& b, Call& call) {
  return Cast(b, Unary(b, kOp, call.Input(0)), call.type(0));
}

NodeId Reciprocal(GraphBuilder& b, NodeId x) { return Div(b, 1, x); }

// exp(x) - 1 cancels near zero, where its series is short.
NodeId Expm1(GraphBuilder& b, NodeId x) {
  NodeId series = b.Scalar(1);
  for (int term = 7; term >= 2; --term) series = Add(b, Mul(b, Mul(b, x, 1.0 / term), series), 1);
  series = Mul(b, x, series);
  const NodeId direct = Sub(b, Exp(b, x), 1);
  return Select(b, Less(b, Abs(b, x), 0.3), series, direct);
}

// Near zero, log(1 + x) is 2 * (s + s^3 / 3 + s^5 / 5 + ...) with s = x / (2 + x).
NodeId Log1p(GraphBuilder& b, NodeId x) {
  const NodeId s = Div(b, x, Add(b, x, 2));
  const NodeId square = Square(b, s);
  NodeId series = b.Scalar(2.0 / 9);
  for (int term = 7; term >= 1; term -= 2) series = Add(b, Mul(b, series, square), 2.0 / term);
  series = Mul(b, s, series);
  const NodeId direct = Log(b, Add(b, x, 1));
  return Select(b, Less(b, Abs(b, x), 0.3), series, direct);
}

// (f(x) - f(-x)) / 2.
template <NodeId (*kFunction)(GraphBuilder&, NodeId)>
NodeId OddPart(GraphBuilder& b, NodeId x) {
  const NodeId forward = kFunction(b, x);
  return Mul(b, Sub(b, forward, kFunction(b, Neg(b, x))), 0.5);
}

NodeId Cosh(GraphBuilder& b, NodeId x) {
  const NodeId half = Exp(b, Sub(b, Abs(b, x), std::numbers::ln2));
  return Add(b, half, Div(b, 0.25, half));
}

NodeId Asinh(GraphBuilder& b, NodeId x) {
  const NodeId size = Abs(b, x);
  const NodeId square = Square(b, x);
  const NodeId root = Sqrt(b, Add(b, square, 1));
  const NodeId near = Log1p(b, Add(b, size, Div(b, square, Add(b, root, 1))));
  const NodeId far = Add(b, Log(b, size), std::numbers::ln2);
  const NodeId magnitude = Select(b, Less(b, size, 4096), near, far);
  return Mul(b, Unary(b, kSign, x), magnitude);
}

NodeId Acosh(GraphBuilder& b, NodeId x) {
  const NodeId excess = Sub(b, x, 1);
  const NodeId root = Sqrt(b, excess);
  return Log1p(b, Add(b, excess, Mul(b, root, Sqrt(b, Add(b, x, 1)))));
}

// The operator exists for digits that narrowing would drop.
NodeId LowerLog1p(GraphBuilder& b, Call& call) {
  if (call.type(0) == DataType::kFloat64) return Refuse(b, "the dtype float64");
  return Log1p(b, call.Input(0));
}

NodeId LowerErf(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  return Cast(b, Unary(b, kErf, Cast(b, x, ValueType::kFloat)), b.type(x));
}

NodeId LowerIsInf(GraphBuilder& b, Call& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const NodeId x = call.Input(0);
  NodeId result = b.Filled(0, ValueType::kBool, b.shape(x));
  if (call.Flag("detect_positive", true)) result = Equal(b, x, kInfinity);
  if (call.Flag("detect_negative", true)) result = Or(b, result, Equal(b, x, -kInfinity));
  return result;
}

NodeId LowerBitwiseNot(GraphBuilder& b, Call& call) {
  const DataType type = call.type(0);
  if (type == DataType::kUint32 || type == DataType::kUint64) {
    return Refuse(b, "the dtype " + Name(type));
  }
  return LowerWrapping<kNot>(b, call);
}

NodeId CastTo(GraphBuilder& b, Call& call, DataType type) {
  // Both concern only 8-bit floats.
  call.IgnoreAttribute("saturate");
  call.IgnoreAttribute("round_mode");
  return call.Typed(type == call.type(0) ? call.MovedInput(0) : Cast(b, call.Input(0), type), type);
}

NodeId LowerCast(GraphBuilder& b, Call& call) { return CastTo(b, call, call.Type("to")); }

NodeId LowerCastLike(GraphBuilder& b, Call& call) { return CastTo(b, call, call.type(1)); }

}  // namespace

OperatorTable UnaryOperators() {
  return {
      {"Abs", LowerWrapping<kAbs>},
      {"Acos", LowerScalarOp<kAcos>},
      {"Acosh", Apply<Acosh>},
      {"Asin", LowerScalarOp<kAsin>},
      {"Asinh", Apply<Asinh>},
      {"Atan", LowerScalarOp<kAtan>},
      {"Atanh", Apply<OddPart<Log1p>>},
      {"BitwiseNot", LowerBitwiseNot},
      {"Cast", LowerCast},
      {"CastLike", LowerCastLike},
      {"Ceil", LowerScalarOp<kCeil>},
      {"Cos", LowerScalarOp<kCos>},
      {"Cosh", Apply<Cosh>},
      {"Erf", LowerErf},
      {"Exp", LowerScalarOp<kExp>},
      {"Expm1", Apply<Expm1>},
      {"Floor", LowerScalarOp<kFloor>},
      {"IsInf", LowerIsInf},
      {"IsNaN", LowerScalarOp<kIsNan>},
      {"Log", LowerScalarOp<kLog>},
      {"Log1p", LowerLog1p},
      {"Neg", LowerWrapping<kNeg>},
      {"Not", LowerScalarOp<kNot>},
      {"Reciprocal", Apply<Reciprocal>},
      {"Round", LowerScalarOp<kRound>},
      {"Sign", LowerScalarOp<kSign>},
      {"Sin", LowerScalarOp<kSin>},
      {"Sinh", Apply<OddPart<Expm1>>},
      {"Sqrt", LowerScalarOp<kSqrt>},
      {"Tan", LowerScalarOp<kTan>},
  };
}

}  // namespace kiln::onnx
