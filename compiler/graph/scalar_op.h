#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

namespace kiln {

// What a value is while it is computed. How it is stored is decided later, per tensor.
// Kernels have only the first three: Simplify rewrites longs and doubles in those, or refuses them.
enum class ValueType : uint8_t { kFloat, kInt, kBool, kLong, kDouble };

inline bool IsReal(ValueType type) {
  return type == ValueType::kFloat || type == ValueType::kDouble;
}
inline bool IsInteger(ValueType type) {
  return type == ValueType::kInt || type == ValueType::kLong;
}

// Operations on single values. Operands share one type, which is also the result's, unless noted.
// What takes floats takes doubles, and what takes ints takes longs. Ints have 32 bits and longs 64,
// and both wrap. Infinities and NaN behave as in IEEE 754.
enum class ScalarOp : uint8_t {
  // One float or int.
  kNeg,
  kAbs,
  kSign,
  // One float. kRound takes ties to even.
  kFloor,
  kCeil,
  kRound,
  kSqrt,
  kRsqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kTanh,
  kSigmoid,
  kErf,
  // One float, rounded to the nearest that a half can hold.
  kRoundToHalf,
  // One float, giving a bool.
  kIsNan,
  // One float, giving the int that has its bits.
  kFloatBits,
  // One value of any type. A float becomes an integer by truncating and saturating, and NaN gives
  // 0. A long becomes an int by wrapping. kToBool is x != 0.
  kToFloat,
  kToInt,
  kToBool,
  kToLong,
  kToDouble,
  // Two floats or ints. Int kDiv truncates, kRem has the dividend's sign, and both give 0 for an
  // int divisor of 0. kMin and kMax give NaN if either operand is.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kRem,
  kMin,
  kMax,
  // Two floats, as in C.
  kPow,
  kAtan2,
  // Two floats or ints, giving a bool. kEqual takes bools too.
  kLess,
  kLessEqual,
  kEqual,
  // Bools, or ints bit by bit. kNot takes one.
  kNot,
  kAnd,
  kOr,
  kXor,
  // Two ints; the count is taken modulo the width, and kShiftRight keeps the sign.
  kShiftLeft,
  kShiftRight,
  // Fixed-point arithmetic, on two ints only. x * y / 2^31 to the nearest, with ties upwards.
  kRoundedProduct,
  // x / 2^y to the nearest, with ties away from zero. y is taken modulo 32.
  kRoundedShift,
  // What longs are rewritten in, on ints only. A pair is the low and the high 32 bits of a long.
  // The high word of the product of two unsigned ints.
  kMulHigh,
  // One pair, giving a float.
  kPairToFloat,
  // Two pairs, giving one word of their kDiv.
  kPairDivLow,
  kPairDivHigh,
  // A bool and two values of any one type.
  kSelect,
};

inline constexpr int kMaxArity = 4;

inline bool IsAmong(ScalarOp op, std::initializer_list<ScalarOp> ops) {
  return std::ranges::count(ops, op) != 0;
}

int Arity(ScalarOp op);
// "add", "less_equal".
std::string Name(ScalarOp op);
// "float", "int", "bool", "int64", "float64".
std::string Name(ValueType type);

// Unset if `op` does not take such operands.
std::optional<ValueType> ResultType(ScalarOp op, std::span<const ValueType> operands);

// The value that kAdd, kMul, kMin or kMax starts a reduction from.
double Identity(ScalarOp op, ValueType type);

// The op that converts to the type.
ScalarOp CastTo(ValueType type);

// What kToInt and kToLong give.
int32_t SaturateToInt(double value);
int64_t SaturateToLong(double value);

}  // namespace kiln
