#include <algorithm>
#include <limits>

#include "compiler/lowering/math.h"
#include "tests/random_graphs/steps.h"

namespace kiln {
namespace {

using enum ScalarOp;
using enum ValueType;

// At least 1, so that dividing by it or taking its root does not magnify errors.
NodeId AwayFromZero(GraphBuilder& b, NodeId x) { return Add(b, Abs(b, x), 1); }
NodeId Narrow(GraphBuilder& b, NodeId x) { return Mul(b, Tanh(b, x), 0.75); }

void SmoothFunction(Draft& d) {
  NodeId x = d.Pick(kFloat).id;
  const ScalarOp op = d.random.Among({kSqrt, kRsqrt, kExp, kExpm1, kLog, kLog1p, kSin, kCos, kTan,
                                      kAsin, kAcos, kAtan, kTanh, kSigmoid, kErf});
  if (op == kSqrt || op == kRsqrt || op == kLog || op == kLog1p) x = AwayFromZero(d.b, x);
  if (op == kExp || op == kExpm1 || op == kTan || op == kAsin || op == kAcos) x = Narrow(d.b, x);
  d.Keep(Unary(d.b, op, x), 2);
}

void Arithmetic(Draft& d) {
  Value x = d.Pick(kFloat);
  Value y = d.Beside(x, kFloat);
  if (d.random.OneIn(2)) std::swap(x, y);
  const ScalarOp op = d.random.Among({kAdd, kAdd, kSub, kMul, kMin, kMax, kNeg, kAbs});
  if (Arity(op) == 1) return d.Keep(x.MovedTo(Unary(d.b, op, x.id)));
  const NodeId result = Binary(d.b, op, x.id, y.id);
  if (op == kMul) return d.Keep(result, x.size * y.size);
  const double size = op == kAdd || op == kSub ? x.size + y.size : std::max(x.size, y.size);
  d.Keep({result, x.exact && y.exact, size});
}

void QuotientOrPower(Draft& d) {
  GraphBuilder& b = d.b;
  const Value x = d.Pick(kFloat);
  const NodeId y = d.Beside(x, kFloat).id;
  const NodeId base = AwayFromZero(b, x.id);
  switch (d.random.Below(5)) {
    case 0:
      return d.Keep(Div(b, x.id, AwayFromZero(b, y)), x.size);
    case 1:
      return d.Keep(Div(b, 1, Sqrt(b, base)), 1);
    case 2:
      return d.Keep(Binary(b, kPow, base, Narrow(b, y)), x.size + 1);
    case 3:
      return d.Keep(Binary(b, kPow, base, d.random.Among({-1.0, -0.5, 0.5, 1.0})), x.size + 1);
    default:
      return d.Keep(Binary(b, kPow, Tanh(b, x.id), d.random.Among({2, 3, 4, 5})), 1);
  }
}

void JumpingFunction(Draft& d) {
  GraphBuilder& b = d.b;
  const Value x = d.PickExact();
  const ScalarOp op =
      d.random.Among({kSign, kFloor, kCeil, kRound, kRoundToHalf, kToInt, kToBool, kRem, kAtan2});
  if (Arity(op) == 1) return d.Keep({Unary(b, op, x.id), true, x.size + 1});
  const NodeId y = d.Beside(x, kFloat, /*exact=*/true).id;
  if (op == kRem) return d.Keep(x.MovedTo(Binary(b, kRem, x.id, AwayFromZero(b, y))));
  // Not zero, whose sign decides between pi and -pi.
  d.Keep(Binary(b, kAtan2, Add(b, x.id, 1.0 / 32), y), 4);
}

void IntArithmetic(Draft& d) {
  NodeId x = d.Pick(kInt).id;
  const NodeId y = d.Beside({x}, kInt).id;
  const ScalarOp op =
      d.random.Among({kNeg, kAbs, kSign, kNot, kAdd, kSub, kMul, kDiv, kRem, kMin, kMax, kAnd, kOr,
                      kXor, kShiftLeft, kShiftRight, kMulHigh, kRoundedProduct, kRoundedShift});
  if (d.random.OneIn(3)) x = Mul(d.b, x, 123456789);
  d.Keep({Arity(op) == 1 ? Unary(d.b, op, x) : Binary(d.b, op, x, y)});
}

// Through longs and doubles, or the pairs of ints that stand for longs, back to an int or a float.
void WideArithmetic(Draft& d) {
  GraphBuilder& b = d.b;
  const Value any = d.random.OneIn(3) ? d.PickExact() : d.Pick(d.random.Among({kInt, kBool}));
  if (b.type(any.id) != kInt && d.random.OneIn(2)) {
    return d.Keep(any.MovedTo(Cast(b, Neg(b, Cast(b, any.id, kDouble)), kFloat)));
  }
  const NodeId x = d.Beside(any, kInt).id;
  const NodeId y = d.Beside(any, kInt).id;
  if (d.random.OneIn(3)) {
    const ScalarOp op = d.random.Among({kPairDivLow, kPairDivHigh, kPairToFloat, kToDouble});
    if (Arity(op) == 4) return d.Keep({b.Map(op, {x, y, y, Binary(b, kShiftRight, y, 31)})});
    const NodeId real = op == kToDouble ? Unary(b, op, x) : Binary(b, op, x, y);
    return d.Keep(Tanh(b, Cast(b, real, kFloat)), 1);
  }
  const NodeId large = Mul(b, Cast(b, any.id, kLong), 123456789012345);
  const ScalarOp op = d.random.Among({kAdd, kSub, kMul, kDiv, kRem, kMin, kMax, kXor});
  const NodeId result = Binary(b, op, large, Cast(b, x, kLong));
  d.Keep({Cast(b, Binary(b, kShiftRight, result, d.random.Among({0, 20, 32})), kInt)});
}

void Logic(Draft& d) {
  const Value x = d.Pick(kBool);
  const ScalarOp op = d.random.Among({kNot, kAnd, kOr, kXor, kEqual});
  d.Keep({op == kNot ? Not(d.b, x.id) : Binary(d.b, op, x.id, d.Beside(x, kBool).id)});
}

void Comparison(Draft& d) {
  const Value x = d.random.OneIn(2) ? d.PickExact() : d.Pick(kInt);
  const Value y = d.Beside(x, d.b.type(x.id), /*exact=*/true);
  d.Keep({Binary(d.b, d.random.Among({kLess, kLessEqual, kEqual}), x.id, y.id)});
}

void Choice(Draft& d) {
  const Value x = d.Any();
  const ValueType type = d.b.type(x.id);
  const NodeId condition = d.Beside(x, kBool).id;
  if (type == kFloat && d.random.OneIn(4)) {
    const double nan = std::numeric_limits<double>::quiet_NaN();
    return d.Keep({Unary(d.b, kIsNan, Select(d.b, condition, x.id, nan))});
  }
  const Value y = d.Beside(x, type);
  d.Keep({Select(d.b, condition, x.id, y.id), x.exact && y.exact, std::max(x.size, y.size)});
}

void Conversion(Draft& d) {
  if (d.random.OneIn(4)) {
    // Without the sign, which a zero may lose.
    return d.Keep({Binary(d.b, kAnd, Unary(d.b, kFloatBits, d.PickExact().id), INT32_MAX)});
  }
  NodeId x = d.Pick(d.random.Among({kInt, kBool})).id;
  const ValueType type = d.random.Among({kFloat, kFloat, kInt, kBool});
  if (d.b.type(x) == kInt && type == kFloat) x = Binary(d.b, kRem, x, 5);
  d.Keep({Cast(d.b, x, type), true, 4});
}

}  // namespace

std::vector<Step> ScalarSteps() {
  return {SmoothFunction,  SmoothFunction,  Arithmetic,    Arithmetic, Arithmetic,
          QuotientOrPower, JumpingFunction, IntArithmetic, Logic,      Comparison,
          Choice,          Conversion,      WideArithmetic};
}

}  // namespace kiln
