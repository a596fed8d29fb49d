#include "compiler/passes/long_arithmetic.h"

#include <bit>
#include <limits>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

using enum ScalarOp;

// Flipping this bit turns the order of unsigned words into that of signed ones.
constexpr double kSignBit = std::numeric_limits<int32_t>::min();

}  // namespace

NodeId LongArithmetic::Sign(NodeId word) { return Binary(b_, kShiftRight, word, 31); }

NodeId LongArithmetic::UnsignedLess(NodeId x, NodeId y) {
  const NodeId left = Binary(b_, kXor, x, kSignBit);
  return kiln::Less(b_, left, Binary(b_, kXor, y, kSignBit));
}

// To the right, by 1 to 32 bits.
NodeId LongArithmetic::UnsignedShift(NodeId word, NodeId count) {
  const NodeId halved = Binary(b_, kAnd, Binary(b_, kShiftRight, word, 1), -kSignBit - 1);
  return Binary(b_, kShiftRight, halved, Sub(b_, count, 1));
}

NodeId LongArithmetic::Less(Pair x, Pair y) {
  const NodeId ties = Equal(b_, x.high, y.high);
  const NodeId by_low = UnsignedLess(x.low, y.low);
  return kiln::Select(b_, ties, by_low, kiln::Less(b_, x.high, y.high));
}

NodeId LongArithmetic::IsZero(Pair x) { return Equal(b_, Or(b_, x.low, x.high), 0); }

Pair LongArithmetic::Constant(int64_t value) {
  return {b_.Integers({static_cast<int32_t>(value)}, {}), b_.Integers({value >> 32}, {})};
}

Pair LongArithmetic::Extend(NodeId x) {
  const NodeId low = Cast(b_, x, ValueType::kInt);
  return {low, Sign(low)};
}

// Every step is exact: a float of 2^31 or more is a multiple of 256.
Pair LongArithmetic::Truncate(NodeId x) {
  const NodeId size = Abs(b_, x);
  const NodeId high = Floor(b_, Mul(b_, size, 0x1p-32));
  const NodeId low = Sub(b_, size, Mul(b_, high, 0x1p32));
  const NodeId wrapped = Sub(b_, low, 0x1p32);
  const NodeId signed_low = kiln::Select(b_, kiln::Less(b_, low, 0x1p31), low, wrapped);
  const Pair whole = {Cast(b_, signed_low, ValueType::kInt), Cast(b_, high, ValueType::kInt)};
  const NodeId is_negative = kiln::Less(b_, x, 0);
  const Pair inside = Select(is_negative, Difference(Constant(0), whole), whole);
  const Pair least = Constant(std::numeric_limits<int64_t>::min());
  const Pair end = Select(is_negative, least, Constant(std::numeric_limits<int64_t>::max()));
  return Select(GreaterEqual(b_, size, 0x1p63), end, inside);
}

Pair LongArithmetic::FromWords(NodeId low, NodeId high) { return {low, Add(b_, high, Sign(low))}; }

NodeId LongArithmetic::HighOfWords(Pair x) { return Sub(b_, x.high, Sign(x.low)); }

Pair LongArithmetic::Select(NodeId condition, Pair yes, Pair no) {
  return {kiln::Select(b_, condition, yes.low, no.low),
          kiln::Select(b_, condition, yes.high, no.high)};
}

Pair LongArithmetic::Sum(Pair x, Pair y) {
  const NodeId low = Add(b_, x.low, y.low);
  const NodeId carry = Cast(b_, UnsignedLess(low, x.low), ValueType::kInt);
  return {low, Add(b_, Add(b_, x.high, y.high), carry)};
}

Pair LongArithmetic::Difference(Pair x, Pair y) {
  const NodeId borrow = Cast(b_, UnsignedLess(x.low, y.low), ValueType::kInt);
  return {Sub(b_, x.low, y.low), Sub(b_, Sub(b_, x.high, y.high), borrow)};
}

Pair LongArithmetic::Product(Pair x, Pair y) {
  NodeId high = Binary(b_, kMulHigh, x.low, y.low);
  high = Add(b_, high, Mul(b_, x.low, y.high));
  high = Add(b_, high, Mul(b_, x.high, y.low));
  return {Mul(b_, x.low, y.low), high};
}

Pair LongArithmetic::Quotient(Pair x, Pair y) {
  const std::vector words = {x.low, x.high, y.low, y.high};
  return {b_.Map(kPairDivLow, words), b_.Map(kPairDivHigh, words)};
}

// A word is shifted by the count modulo 32, and bit 5 then moves whole words.
Pair LongArithmetic::Shift(ScalarOp op, Pair x, NodeId count) {
  const NodeId bits = Binary(b_, kAnd, count, 31);
  const NodeId is_far = Cast(b_, Binary(b_, kAnd, count, 32), ValueType::kBool);
  if (op == kShiftLeft) {
    const NodeId carried = UnsignedShift(x.low, Sub(b_, 32, bits));
    const Pair near = {Binary(b_, op, x.low, bits), Or(b_, Binary(b_, op, x.high, bits), carried)};
    return Select(is_far, {b_.Scalar(0, ValueType::kInt), near.low}, near);
  }
  const NodeId doubled = Binary(b_, kShiftLeft, x.high, 1);
  const NodeId carried = Binary(b_, kShiftLeft, doubled, Sub(b_, 31, bits));
  const NodeId shifted = UnsignedShift(x.low, bits);
  const NodeId kept = kiln::Select(b_, Equal(b_, bits, 0), x.low, shifted);
  const Pair near = {Or(b_, kept, carried), Binary(b_, op, x.high, bits)};
  return Select(is_far, {near.high, Sign(x.high)}, near);
}

Pair LongArithmetic::Apply(ScalarOp op, Pair x, Pair y) {
  switch (op) {
    case kNeg:
      return Difference(Constant(0), x);
    case kAbs: {
      const Pair negated = Apply(kNeg, x, x);
      return Select(kiln::Less(b_, x.high, 0), negated, x);
    }
    case kSign: {
      const NodeId is_set = Cast(b_, Not(b_, IsZero(x)), ValueType::kInt);
      return Extend(Or(b_, Sign(x.high), is_set));
    }
    case kAdd:
      return Sum(x, y);
    case kSub:
      return Difference(x, y);
    case kMul:
      return Product(x, y);
    case kDiv:
      return Quotient(x, y);
    case kRem: {
      const Pair rest = Difference(x, Product(Quotient(x, y), y));
      const Pair zero = Constant(0);
      return Select(IsZero(y), zero, rest);
    }
    case kMin:
      return Select(Less(y, x), y, x);
    case kMax:
      return Select(Less(x, y), y, x);
    case kShiftLeft:
    case kShiftRight:
      return Shift(op, x, y.low);
    case kNot:
      return {Not(b_, x.low), Not(b_, x.high)};
    default:
      return {Binary(b_, op, x.low, y.low), Binary(b_, op, x.high, y.high)};
  }
}

NodeId LongArithmetic::Convert(ScalarOp op, Pair x, Pair y) {
  switch (op) {
    case kToInt:
      return x.low;
    case kToBool:
      return Not(b_, IsZero(x));
    case kLess:
      return Less(x, y);
    case kLessEqual:
      return Not(b_, Less(y, x));
    case kEqual:
      return IsZero(Apply(kXor, x, y));
    default:
      return Binary(b_, kPairToFloat, x.low, x.high);
  }
}

// Only the elements with the winning high word compete with their low ones.
Pair LongArithmetic::Extreme(const Node& node, ScalarOp op, Pair x) {
  const NodeId high = b_.Copy(node, {x.high});
  const NodeId ordered = Binary(b_, kXor, x.low, kSignBit);
  const NodeId rivals =
      kiln::Select(b_, Equal(b_, x.high, high), ordered, Identity(op, ValueType::kInt));
  return {Binary(b_, kXor, b_.Copy(node, {rivals}), kSignBit), high};
}

// The low words are summed in pieces so short that no sum carries out of its word.
Pair LongArithmetic::Total(const Node& node, Pair x, int64_t terms) {
  const int piece_bits = 32 - static_cast<int>(std::bit_width(static_cast<uint64_t>(terms)));
  const NodeId zero = b_.Scalar(0, ValueType::kInt);
  Pair total = {zero, b_.Copy(node, {x.high})};
  for (int first = 0; first < 32; first += piece_bits) {
    const int64_t mask = (int64_t{1} << std::min(piece_bits, 32 - first)) - 1;
    const NodeId piece =
        Binary(b_, kAnd, Binary(b_, kShiftRight, x.low, first), static_cast<double>(mask));
    const Pair sum = {b_.Copy(node, {piece}), zero};
    total = Sum(total, Shift(kShiftLeft, sum, b_.Scalar(first, ValueType::kInt)));
  }
  return total;
}

// Each step doubles the number of terms that an element has taken in.
Pair LongArithmetic::RunningProduct(Pair x, int axis) {
  const Shape shape = b_.shape(x.low);
  const Ints steps(shape.size(), 1);
  Ints start(shape.size(), 0);
  for (int64_t distance = 1; distance < shape[axis]; distance *= 2) {
    start[axis] = -distance;
    x = Product(x,
                {b_.Slice(x.low, start, steps, shape, 1), b_.Slice(x.high, start, steps, shape)});
  }
  return x;
}

Pair LongArithmetic::Combine(const Node& node, Pair x, int64_t terms) {
  if (const auto* scan = node.As<op::Scan>()) {
    return scan->op == kAdd ? Total(node, x, terms) : RunningProduct(x, scan->axis);
  }
  const auto& [op, axes] = std::get<op::Reduce>(node.primitive);
  if (op == kAdd) return Total(node, x, terms);
  if (op != kMul) return Extreme(node, op, x);
  for (const int64_t axis : axes) {
    const int64_t last = b_.extent(x.low, axis) - 1;
    if (!b_.ok()) break;
    x = RunningProduct(x, static_cast<int>(axis));
    x = {SliceAxis(b_, x.low, axis, last, 1), SliceAxis(b_, x.high, axis, last, 1)};
  }
  return x;
}

}  // namespace kiln
