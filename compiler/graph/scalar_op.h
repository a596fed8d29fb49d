#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace kiln {

// What a value is while it is computed. How it is stored is decided later, per tensor.
enum class ValueType : uint8_t { kFloat, kInt, kBool };

// Operations on single values. Operands share one type, which is also the result's, unless noted.
// Ints are 32 bits and wrap.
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
  kLog,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kTanh,
  kSigmoid,
  kErf,
  // One float, giving a bool.
  kIsNan,
  // One value of any type. kToInt truncates and saturates, and NaN gives 0; kToBool is x != 0.
  kToFloat,
  kToInt,
  kToBool,
  // Two floats or ints. Int kDiv truncates, kRem has the dividend's sign, and both give 0 for an
  // int divisor of 0. What kMin and kMax make of a NaN is unspecified.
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
  // Two ints; the count is taken modulo 32, and kShiftRight keeps the sign.
  kShiftLeft,
  kShiftRight,
  // A bool and two values of any one type.
  kSelect,
};

int Arity(ScalarOp op);
// "add", "less_equal".
std::string Name(ScalarOp op);
// "float", "int", "bool".
std::string Name(ValueType type);

// Unset if `op` does not take such operands.
std::optional<ValueType> ResultType(ScalarOp op, std::span<const ValueType> operands);

// The value that kAdd, kMul, kMin or kMax starts a reduction from.
double Identity(ScalarOp op, ValueType type);

// What kToInt gives.
int32_t SaturateToInt(double value);

}  // namespace kiln
