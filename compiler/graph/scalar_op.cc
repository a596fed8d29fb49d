#include "compiler/graph/scalar_op.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace kiln {
namespace {

// Sets of ValueTypes, one bit each.
constexpr unsigned Bit(ValueType type) { return 1U << static_cast<unsigned>(type); }
constexpr unsigned kFloats = Bit(ValueType::kFloat) | Bit(ValueType::kDouble);
constexpr unsigned kWords = Bit(ValueType::kInt);
constexpr unsigned kInts = kWords | Bit(ValueType::kLong);
constexpr unsigned kNumbers = kFloats | kInts;
constexpr unsigned kBits = kInts | Bit(ValueType::kBool);
constexpr unsigned kAny = kFloats | kBits;

struct Signature {
  ScalarOp op;
  const char* name;
  int arity;
  unsigned operand_types;
  // Unset: the operands' type.
  std::optional<ValueType> result;
};

using enum ScalarOp;
constexpr auto kSignatures = std::to_array<Signature>({
    {kNeg, "neg", 1, kNumbers},
    {kAbs, "abs", 1, kNumbers},
    {kSign, "sign", 1, kNumbers},
    {kFloor, "floor", 1, kFloats},
    {kCeil, "ceil", 1, kFloats},
    {kRound, "round", 1, kFloats},
    {kSqrt, "sqrt", 1, kFloats},
    {kRsqrt, "rsqrt", 1, kFloats},
    {kExp, "exp", 1, kFloats},
    {kExpm1, "expm1", 1, kFloats},
    {kLog, "log", 1, kFloats},
    {kLog1p, "log1p", 1, kFloats},
    {kSin, "sin", 1, kFloats},
    {kCos, "cos", 1, kFloats},
    {kTan, "tan", 1, kFloats},
    {kAsin, "asin", 1, kFloats},
    {kAcos, "acos", 1, kFloats},
    {kAtan, "atan", 1, kFloats},
    {kTanh, "tanh", 1, kFloats},
    {kSigmoid, "sigmoid", 1, kFloats},
    {kErf, "erf", 1, kFloats},
    {kRoundToHalf, "round_to_half", 1, Bit(ValueType::kFloat)},
    {kIsNan, "is_nan", 1, kFloats, ValueType::kBool},
    {kFloatBits, "float_bits", 1, Bit(ValueType::kFloat), ValueType::kInt},
    {kToFloat, "to_float", 1, kAny, ValueType::kFloat},
    {kToInt, "to_int", 1, kAny, ValueType::kInt},
    {kToBool, "to_bool", 1, kAny, ValueType::kBool},
    {kToLong, "to_long", 1, kAny, ValueType::kLong},
    {kToDouble, "to_double", 1, kAny, ValueType::kDouble},
    {kAdd, "add", 2, kNumbers},
    {kSub, "sub", 2, kNumbers},
    {kMul, "mul", 2, kNumbers},
    {kDiv, "div", 2, kNumbers},
    {kRem, "rem", 2, kNumbers},
    {kMin, "min", 2, kNumbers},
    {kMax, "max", 2, kNumbers},
    {kPow, "pow", 2, kFloats},
    {kAtan2, "atan2", 2, kFloats},
    {kLess, "less", 2, kNumbers, ValueType::kBool},
    {kLessEqual, "less_equal", 2, kNumbers, ValueType::kBool},
    {kEqual, "equal", 2, kAny, ValueType::kBool},
    {kNot, "not", 1, kBits},
    {kAnd, "and", 2, kBits},
    {kOr, "or", 2, kBits},
    {kXor, "xor", 2, kBits},
    {kShiftLeft, "shift_left", 2, kInts},
    {kShiftRight, "shift_right", 2, kInts},
    {kRoundedProduct, "rounded_product", 2, kWords},
    {kRoundedShift, "rounded_shift", 2, kWords},
    {kMulHigh, "mul_high", 2, kWords},
    {kPairToFloat, "pair_to_float", 2, kWords, ValueType::kFloat},
    {kPairDivLow, "pair_div_low", 4, kWords},
    {kPairDivHigh, "pair_div_high", 4, kWords},
    {kSelect, "select", 3, kAny},
});

constexpr bool FollowsTheEnum() {
  for (size_t i = 0; i < kSignatures.size(); ++i) {
    if (static_cast<size_t>(kSignatures[i].op) != i) return false;
  }
  return kSignatures.back().op == kSelect;
}
static_assert(FollowsTheEnum());

const Signature& SignatureOf(ScalarOp op) { return kSignatures[static_cast<size_t>(op)]; }

}  // namespace

int Arity(ScalarOp op) { return SignatureOf(op).arity; }

std::string Name(ScalarOp op) { return SignatureOf(op).name; }

std::string Name(ValueType type) {
  static constexpr std::array kNames = {"float", "int", "bool", "int64", "float64"};
  return kNames[static_cast<size_t>(type)];
}

std::optional<ValueType> ResultType(ScalarOp op, std::span<const ValueType> operands) {
  const Signature& signature = SignatureOf(op);
  if (std::ssize(operands) != signature.arity) return std::nullopt;
  if (op == kSelect) {
    if (operands.front() != ValueType::kBool) return std::nullopt;
    operands = operands.subspan(1);
  }
  const ValueType type = operands.front();
  if (std::ranges::count(operands, type) != std::ssize(operands) ||
      (signature.operand_types & Bit(type)) == 0) {
    return std::nullopt;
  }
  return signature.result.value_or(type);
}

double Identity(ScalarOp op, ValueType type) {
  if (op == kAdd) return 0;
  if (op == kMul) return 1;
  const double infinity = std::numeric_limits<double>::infinity();
  const double extreme = op == kMin ? infinity : -infinity;
  if (type == ValueType::kLong) return static_cast<double>(SaturateToLong(extreme));
  return IsReal(type) ? extreme : SaturateToInt(extreme);
}

ScalarOp CastTo(ValueType type) {
  static constexpr std::array kCasts = {kToFloat, kToInt, kToBool, kToLong, kToDouble};
  return kCasts[static_cast<size_t>(type)];
}

int64_t SaturateToLong(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(value, -0x1p63));
}

int32_t SaturateToInt(double value) {
  using Range = std::numeric_limits<int32_t>;
  if (std::isnan(value)) return 0;
  return static_cast<int32_t>(std::clamp<double>(value, Range::min(), Range::max()));
}

}  // namespace kiln
