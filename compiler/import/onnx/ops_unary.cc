// Elementwise functions of one tensor, and casts.
#include <limits>
#include <numbers>

#include "compiler/graph/past.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/shapes.h"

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

NodeId Expm1(GraphBuilder& b, NodeId x) { return Unary(b, kExpm1, x); }
NodeId Log1p(GraphBuilder& b, NodeId x) { return Unary(b, kLog1p, x); }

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

NodeId LowerErf(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  if (IsReal(b.type(x))) return Unary(b, kErf, x);
  return Cast(b, Unary(b, kErf, Cast(b, x, ValueType::kFloat)), b.type(x));
}

NodeId LowerIsInf(GraphBuilder& b, Call& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const NodeId x = call.Input(0);
  NodeId result = FilledLike(b, x, 0, ValueType::kBool);
  if (call.Flag("detect_positive", true)) result = Equal(b, x, kInfinity);
  if (call.Flag("detect_negative", true)) result = Or(b, result, Equal(b, x, -kInfinity));
  return result;
}

NodeId LowerBitwiseNot(GraphBuilder& b, Call& call) {
  const DataType type = call.type(0);
  return type == DataType::kUint64 ? Refuse(b, "the dtype uint64") : LowerWrapping<kNot>(b, call);
}

NodeId ConvertTo(GraphBuilder& b, Call& call, DataType type) {
  // Both concern only 8-bit floats.
  call.IgnoreAttribute("saturate");
  call.IgnoreAttribute("round_mode");
  const NodeId x = call.Input(0);
  // A model of halves may have ports of floats. A cache has its own type, whatever those are.
  const bool is_cache = (type == DataType::kFloat16 || type == DataType::kFloat32) && IsCache(b, x);
  return call.Typed(type == call.type(0) || is_cache ? x : ExplicitCast(b, x, type), type);
}

NodeId LowerCast(GraphBuilder& b, Call& call) { return ConvertTo(b, call, call.Type("to")); }

NodeId LowerCastLike(GraphBuilder& b, Call& call) {
  if (const std::optional<Encoding> narrow = call.narrow_type(1)) {
    return Refuse(b, "a cast to the dtype " + Name(*narrow));
  }
  return ConvertTo(b, call, call.type(1));
}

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
      {"Log1p", Apply<Log1p>},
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
