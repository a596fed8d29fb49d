#include "compiler/lowering/math.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln {
namespace {

using enum ScalarOp;

// Whether a truncating division's remainder is on the other side of zero from the divisor.
NodeId RoundedUp(GraphBuilder& b, NodeId remainder, Operand divisor) {
  const NodeId negative_divisor = Less(b, divisor.ToNode(b, b.type(remainder)), 0);
  const NodeId signs_differ = b.Map(kXor, {Less(b, remainder, 0), negative_divisor});
  return And(b, NotEqual(b, remainder, 0), signs_differ);
}

NodeId SubtractMax(GraphBuilder& b, NodeId x, int64_t axis) {
  return Sub(b, x, b.Reduce(kMax, x, {axis}));
}

NodeId ArgExtreme(GraphBuilder& b, ScalarOp op, NodeId x, int64_t axis, Tie tie) {
  if (b.type(x) == ValueType::kBool) x = Cast(b, x, ValueType::kInt);
  const int64_t extent = b.extent(x, axis);
  if (extent == 0) return b.Fail("an empty axis has no largest or smallest element");
  const NodeId is_extreme = IsSame(b, x, b.Reduce(op, x, {axis}));
  const NodeId positions = Iota(b, b.size(x, axis), axis, b.rank(x));
  const double far_end = tie == Tie::kFirst ? static_cast<double>(extent - 1) : 0;
  return b.Reduce(tie == Tie::kFirst ? kMin : kMax, Select(b, is_extreme, positions, far_end),
                  {axis});
}

NodeId Accumulate(GraphBuilder& b, ScalarOp op, NodeId x, int64_t axis, ScanOptions options) {
  const int index = b.Axis(axis, b.rank(x));
  if (!b.ok()) return x;
  if (options.reverse) x = Reverse(b, x, {index});
  if (options.exclusive) {
    Ints start(b.rank(x), 0);
    if (b.ok()) start[index] = -1;
    x = b.Slice(x, start, Ints(b.rank(x), 1), b.shape(x), Identity(op, b.type(x)));
  }
  const NodeId results = b.Scan(op, x, index);
  return options.reverse ? Reverse(b, results, {index}) : results;
}

}  // namespace

ValueType Operand::TypeBeside(const GraphBuilder& b, const Operand& other) const {
  if (node_) return b.type(*node_);
  return other.node_ ? b.type(*other.node_) : ValueType::kFloat;
}

NodeId Operand::ToNode(GraphBuilder& b, ValueType type) const {
  return node_ ? *node_ : b.Scalar(number_, type);
}

NodeId Unary(GraphBuilder& b, ScalarOp op, NodeId x) { return b.Map(op, {x}); }

NodeId Binary(GraphBuilder& b, ScalarOp op, Operand x, Operand y) {
  const ValueType type = x.TypeBeside(b, y);
  return b.Map(op, {x.ToNode(b, type), y.ToNode(b, type)});
}

NodeId Add(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kAdd, x, y); }
NodeId Sub(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kSub, x, y); }
NodeId Mul(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kMul, x, y); }
NodeId Div(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kDiv, x, y); }
NodeId Min(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kMin, x, y); }
NodeId Max(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kMax, x, y); }

NodeId FloorDiv(GraphBuilder& b, Operand x, Operand y) {
  const NodeId quotient = Div(b, x, y);
  if (IsReal(b.type(quotient))) return Floor(b, quotient);
  return Sub(b, quotient, Cast(b, RoundedUp(b, Binary(b, kRem, x, y), y), ValueType::kInt));
}

NodeId FloorMod(GraphBuilder& b, Operand x, Operand y) {
  const NodeId remainder = Binary(b, kRem, x, y);
  const NodeId moved = Add(b, remainder, y);
  return Select(b, RoundedUp(b, remainder, y), moved, remainder);
}

NodeId CheckedDivisor(GraphBuilder& b, NodeId y) {
  if (IsInteger(b.type(y))) b.FailRunIf(Equal(b, y, 0), "an integer is divided by zero");
  return y;
}

// Past six bits of exponent only -1, 0 and 1 have powers that fit, and for them the parity decides.
NodeId IntegerPower(GraphBuilder& b, NodeId base, NodeId exponent) {
  const int bits = b.type(base) == ValueType::kLong ? 6 : 5;
  const NodeId size = Abs(b, exponent);
  const NodeId count =
      Cast(b, Min(b, size, Add(b, Binary(b, kAnd, size, 1), (1 << bits) - 2)), ValueType::kInt);
  NodeId power = b.Scalar(1, b.type(base));
  NodeId factor = base;
  for (int bit = 0; bit < bits; ++bit) {
    const NodeId is_set = Cast(b, Binary(b, kAnd, count, 1 << bit), ValueType::kBool);
    // A square takes no more products than it needs.
    if (SoleValue(b.node(is_set)) != 0) {
      power = Mul(b, power, Select(b, is_set, factor, 1));
    }
    factor = Square(b, factor);
  }
  const NodeId is_negative = Less(b, exponent, 0);
  return Select(b, And(b, is_negative, Greater(b, Abs(b, base), 1)), 0, power);
}

NodeId Square(GraphBuilder& b, NodeId x) { return Mul(b, x, x); }
NodeId Neg(GraphBuilder& b, NodeId x) { return Unary(b, kNeg, x); }
NodeId Abs(GraphBuilder& b, NodeId x) { return Unary(b, kAbs, x); }
NodeId Exp(GraphBuilder& b, NodeId x) { return Unary(b, kExp, x); }
NodeId Log(GraphBuilder& b, NodeId x) { return Unary(b, kLog, x); }
NodeId Sqrt(GraphBuilder& b, NodeId x) { return Unary(b, kSqrt, x); }
NodeId Rsqrt(GraphBuilder& b, NodeId x) { return Unary(b, kRsqrt, x); }
NodeId Floor(GraphBuilder& b, NodeId x) { return Unary(b, kFloor, x); }

NodeId Less(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kLess, x, y); }
NodeId LessEqual(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kLessEqual, x, y); }
NodeId Greater(GraphBuilder& b, Operand x, Operand y) { return Less(b, y, x); }
NodeId GreaterEqual(GraphBuilder& b, Operand x, Operand y) { return LessEqual(b, y, x); }
NodeId Equal(GraphBuilder& b, Operand x, Operand y) { return Binary(b, kEqual, x, y); }
NodeId NotEqual(GraphBuilder& b, Operand x, Operand y) { return Not(b, Equal(b, x, y)); }
NodeId And(GraphBuilder& b, NodeId x, NodeId y) { return Binary(b, kAnd, x, y); }
NodeId Or(GraphBuilder& b, NodeId x, NodeId y) { return Binary(b, kOr, x, y); }
NodeId Not(GraphBuilder& b, NodeId x) { return Unary(b, kNot, x); }

NodeId Select(GraphBuilder& b, NodeId condition, Operand if_true, Operand if_false) {
  const ValueType type = if_true.TypeBeside(b, if_false);
  return b.Map(kSelect, {condition, if_true.ToNode(b, type), if_false.ToNode(b, type)});
}

NodeId Cast(GraphBuilder& b, NodeId x, ValueType type) { return Unary(b, CastTo(type), x); }

NodeId AsReal(GraphBuilder& b, NodeId x) {
  return IsReal(b.type(x)) ? x : Cast(b, x, ValueType::kFloat);
}

NodeId Cast(GraphBuilder& b, NodeId x, DataType type) {
  using enum DataType;
  const NodeId cast = Cast(b, x, ValueTypeOf(type));
  if (b.type(x) == ValueType::kBool) return cast;
  const int bits = 8 * SizeOf(type);
  if (type == kUint8 || type == kUint16 || type == kUint32) {
    return Binary(b, kAnd, cast, std::ldexp(1, bits) - 1);
  }
  if (type == kInt8 || type == kInt16) {
    return Binary(b, kShiftRight, Binary(b, kShiftLeft, cast, 32 - bits), 32 - bits);
  }
  if (type == kUint64) {
    NodeId is_beyond = Less(b, cast, 0);
    if (IsReal(b.type(x))) is_beyond = Or(b, is_beyond, GreaterEqual(b, x, 0x1p63));
    b.FailRunIf(is_beyond, "the dtype uint64 is not supported from 2^63 up");
  }
  return cast;
}

NodeId ExplicitCast(GraphBuilder& b, NodeId x, DataType type) {
  const NodeId cast = Cast(b, x, type);
  return type == DataType::kFloat16 ? Unary(b, kRoundToHalf, cast) : cast;
}

NodeId Clamp(GraphBuilder& b, NodeId x, Operand low, Operand high) {
  return Min(b, Max(b, x, low), high);
}

NodeId Relu(GraphBuilder& b, NodeId x) { return Max(b, x, 0); }

NodeId LeakyRelu(GraphBuilder& b, NodeId x, Operand slope) {
  const NodeId scaled = Mul(b, x, slope);
  return Select(b, Less(b, x, 0), scaled, x);
}

NodeId Elu(GraphBuilder& b, NodeId x, double alpha) {
  const NodeId curve = Mul(b, Unary(b, kExpm1, Min(b, x, 0)), alpha);
  return Select(b, Less(b, x, 0), curve, x);
}

NodeId Sigmoid(GraphBuilder& b, NodeId x) { return Unary(b, kSigmoid, x); }
NodeId Tanh(GraphBuilder& b, NodeId x) { return Unary(b, kTanh, x); }

NodeId HardSigmoid(GraphBuilder& b, NodeId x, double alpha, double beta) {
  return Clamp(b, Add(b, Mul(b, x, alpha), beta), 0, 1);
}

NodeId HardSwish(GraphBuilder& b, NodeId x) { return Mul(b, x, HardSigmoid(b, x, 1.0 / 6, 0.5)); }

NodeId Gelu(GraphBuilder& b, NodeId x) {
  const NodeId erf = Unary(b, kErf, Mul(b, x, 1 / std::numbers::sqrt2));
  return Mul(b, x, Add(b, Mul(b, erf, 0.5), 0.5));
}

NodeId GeluTanh(GraphBuilder& b, NodeId x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), for u = sqrt(2 / pi) * (x + 0.044715 x^3).
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const NodeId slope = Add(b, Mul(b, Square(b, x), 0.044715 * kLinear), kLinear);
  return Mul(b, x, Sigmoid(b, Mul(b, x, slope)));
}

NodeId Softplus(GraphBuilder& b, NodeId x) {
  const NodeId tail = Unary(b, kLog1p, Exp(b, Neg(b, Abs(b, x))));
  return Add(b, Relu(b, x), tail);
}

NodeId Sum(GraphBuilder& b, NodeId x, const Ints& axes) { return b.Reduce(kAdd, x, axes); }

NodeId Mean(GraphBuilder& b, NodeId x, const Ints& axes) {
  const NodeId sum = Sum(b, x, axes);
  if (b.IsBounded(x) && b.ok()) {
    Sizes reduced;
    for (int axis = 0; axis < b.rank(x); ++axis) {
      if (b.size(sum, axis) == 1) reduced.push_back(b.size(x, axis));
    }
    if (!AsConstants(reduced))
      return Div(b, sum, Cast(b, b.ValueOf(ProductOf(b, reduced)), b.type(x)));
  }
  const int64_t terms = ElementCount(b.shape(x)) / std::max<int64_t>(ElementCount(b.shape(sum)), 1);
  const auto count = static_cast<double>(terms);
  return b.type(x) == ValueType::kFloat ? Mul(b, sum, 1 / count) : Div(b, sum, count);
}

NodeId Softmax(GraphBuilder& b, NodeId x, int64_t axis) {
  const NodeId weights = Exp(b, SubtractMax(b, x, axis));
  return Div(b, weights, Sum(b, weights, {axis}));
}

NodeId LogSoftmax(GraphBuilder& b, NodeId x, int64_t axis) {
  const NodeId shifted = SubtractMax(b, x, axis);
  // The largest term is 1. The others are summed without it, which would swallow them.
  const NodeId is_largest = Equal(b, shifted, 0);
  const NodeId ties = Sub(b, Sum(b, Cast(b, is_largest, b.type(x)), {axis}), 1);
  const NodeId smaller = Sum(b, Select(b, is_largest, 0, Exp(b, shifted)), {axis});
  return Sub(b, shifted, Unary(b, kLog1p, Add(b, ties, smaller)));
}

NodeId L2Normalize(GraphBuilder& b, NodeId x, const Ints& axes, double epsilon) {
  return Div(b, x, Max(b, Sqrt(b, Sum(b, Square(b, x), axes)), epsilon));
}

NodeId IsSame(GraphBuilder& b, NodeId x, NodeId y) {
  const NodeId is_equal = Equal(b, x, y);
  if (!IsReal(b.type(x))) return is_equal;
  const NodeId is_nan = Unary(b, kIsNan, x);
  return Or(b, is_equal, And(b, is_nan, Unary(b, kIsNan, y)));
}

NodeId ArgMax(GraphBuilder& b, NodeId x, int64_t axis, Tie tie) {
  return ArgExtreme(b, kMax, x, axis, tie);
}

NodeId ArgMin(GraphBuilder& b, NodeId x, int64_t axis, Tie tie) {
  return ArgExtreme(b, kMin, x, axis, tie);
}

NodeId CumSum(GraphBuilder& b, NodeId x, int64_t axis, ScanOptions options) {
  return Accumulate(b, kAdd, x, axis, options);
}

NodeId CumProd(GraphBuilder& b, NodeId x, int64_t axis, ScanOptions options) {
  return Accumulate(b, kMul, x, axis, options);
}

NodeId OneHot(GraphBuilder& b, NodeId indices, int64_t depth, int64_t axis, Operand on,
              Operand off) {
  const NodeId positions = Iota(b, depth, axis, b.rank(indices) + 1);
  return Select(b, Equal(b, Unsqueeze(b, indices, {axis}), positions), on, off);
}

}  // namespace kiln
