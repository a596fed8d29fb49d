#include "compiler/codegen/glsl_formulas.h"

namespace kiln {
namespace {

using enum ScalarOp;

// min and max may return either operand if one is NaN.
constexpr Helper kSmaller = {R"(float smaller(float x, float y) {
  return isnan(x) ? x : isnan(y) ? y : min(x, y);
}
)"};
constexpr Helper kLarger = {R"(float larger(float x, float y) {
  return isnan(x) ? x : isnan(y) ? y : max(x, y);
}
)"};

// Near 1, log may be off by 2^-21, which is most of its value. There log(1 + x) is
// 2 * (s + s^3 / 3 + s^5 / 5 + ...) with s = x / (2 + x).
constexpr Helper kLogarithm = {R"(float logarithm(float x, float excess) {
  float s = excess / (2.0 + excess), t = s * s;
  if (abs(excess) < 0.3) return s * (2.0 + t * (2.0 / 3.0 + t * (0.4 + t * (2.0 / 7.0 + t / 4.5))));
  return x > 0.0 ? log(opaque(x)) : uintBitsToFloat(opaque(x) == 0.0 ? 0xff800000u : 0x7fc00000u);
}
)"};

// exp(x) - 1 cancels near zero, where its series is short.
constexpr Helper kExpm1Series = {R"(float exp_minus_one(float x) {
  float p = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x / 5040.0));
  return abs(x) < 0.3 ? x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * p))) : exp(x) - 1.0;
}
)"};

// sin and cos are specified only from -pi to pi, and even there not near their zeros. This gives
// both. The mantissa times the 96 bits of 1 / (2 pi) that the exponent selects is the fraction of a
// turn, which then splits into quarter turns and a rest of at most pi / 4.
constexpr Helper kSineAndCosine = {R"(const uint kTurn[8] = uint[8](0u, 0x28be60dbu, 0x9391054au,
    0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);
uint turn_bits(int first) {
  return kTurn[first >> 5] << (first & 31) | (kTurn[(first >> 5) + 1] >> 1) >> (31 - (first & 31));
}
vec2 sine_and_cosine(float x) {
  uint bits = floatBitsToUint(x), mantissa = (bits & 0x7fffffu) | 0x800000u;
  int exponent = int(bits >> 23) & 255, first = max(exponent - 118, 0);
  uint high, low, carried, unused;
  umulExtended(mantissa, turn_bits(first + 32), high, low);
  umulExtended(mantissa, turn_bits(first + 64), carried, unused);
  low += carried;
  high += mantissa * turn_bits(first) + (low < carried ? 1u : 0u) + (low >> 31);
  uint quarters = (high + 0x20000000u) >> 30;
  float r = (float(int(high - (quarters << 30))) + float(int(low)) / 4294967296.0) * 1.46291808e-9;
  if (abs(x) < 0.78) { r = abs(x); quarters = 0u; }
  float t = r * r;
  float s = r * (1.0 - t * (1.0 / 6.0 - t * (1.0 / 120.0 - t * (1.0 / 5040.0 - t / 362880.0))));
  float c = 1.0 - t * (0.5 - t * (1.0 / 24.0 - t * (1.0 / 720.0 - t * (1.0 / 40320.0 - t / 3628800.0))));
  vec2 both = (quarters & 1u) == 0u ? vec2(s, c) : vec2(c, -s);
  if ((quarters & 2u) != 0u) both = -both;
  if (int(bits) < 0) both.x = -both.x;
  return exponent == 255 ? vec2(uintBitsToFloat(0x7fc00000u)) : both;
}
float tangent(float x) {
  vec2 both = sine_and_cosine(x);
  return both.x / both.y;
}
)"};

// Denormal halves are multiples of 2^-24. Others lose 13 bits, with ties to even.
constexpr Helper kNearestHalf = {R"(float nearest_half(float x) {
  uint bits = floatBitsToUint(x);
  if (isnan(x)) return x;
  if (abs(x) < 6.103515625e-5) return roundEven(x * 16777216.0) * 5.9604644775390625e-8;
  if (abs(x) >= 65520.0) return uintBitsToFloat((bits & 0x80000000u) | 0x7f800000u);
  return uintBitsToFloat((bits + 0xfffu + (bits >> 13 & 1u)) & 0xffffe000u);
}
)"};

// Halves the angle twice, after which five terms of the series reach float precision.
constexpr Helper kAngle = {R"(float angle(float y, float x) {
  float near = min(abs(x), abs(y)), far = max(abs(x), abs(y));
  float t = far == 0.0 ? 0.0 : near == far ? 1.0 : near / far;
  t /= 1.0 + sqrt(1.0 + t * t);
  t /= 1.0 + sqrt(1.0 + t * t);
  float s = t * t;
  float a = 4.0 * t * (1.0 - s * (1.0 / 3.0 - s * (0.2 - s * (1.0 / 7.0 - s / 9.0))));
  if (abs(y) > abs(x)) a = 1.57079632679 - a;
  if (floatBitsToInt(x) < 0) a = 3.14159265359 - a;
  if (isnan(x) || isnan(y)) return x + y;
  return floatBitsToInt(y) < 0 ? -a : a;
}
)"};

// The series near zero; elsewhere Abramowitz and Stegun 7.1.26, which is within 1.5e-7.
constexpr Helper kErrorFunction = {R"(float error_function(float x) {
  float s = x * x;
  if (s < 0.0625) return 1.1283791671 * x * (1.0 - s * (1.0 / 3.0 - s * (0.1 - s / 42.0)));
  float t = 1.0 / (1.0 + 0.3275911 * abs(x));
  float p = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  return sign(x) * (1.0 - t * p * exp(-s));
}
)"};

// Drivers build tanh from exponentials, which cancel near zero and overflow far from it.
constexpr Helper kTangent = {R"(float hyperbolic_tangent(float x) {
  float s = x * x;
  if (s < 0.015625) return x * (1.0 - s * (1.0 / 3.0 - s * (2.0 / 15.0)));
  float e = exp(-2.0 * abs(x));
  return sign(x) * (1.0 - e) / (1.0 + e);
}
)"};

// Small whole powers are multiplied out, so that they are exact where C's are.
constexpr Helper kPower = {R"(float power(float x, float y) {
  if (y == 0.0 || x == 1.0) return 1.0;
  bool whole = y == floor(y);
  if (whole && abs(y) < 32.0) {
    int n = int(abs(y));
    float x2 = x * x, x4 = x2 * x2, x8 = x4 * x4;
    float p = ((n & 1) != 0 ? x : 1.0) * ((n & 2) != 0 ? x2 : 1.0) * ((n & 4) != 0 ? x4 : 1.0) *
              ((n & 8) != 0 ? x8 : 1.0) * ((n & 16) != 0 ? x8 * x8 : 1.0);
    return y < 0.0 ? 1.0 / p : p;
  }
  if (isnan(x) || isnan(y) || (x < 0.0 && !whole && !isinf(x))) return uintBitsToFloat(0x7fc00000u);
  float size = abs(x);
  if (size == 1.0 && isinf(y)) return 1.0;
  float p = abs(size - 1.0) < 0.3 ? exp(y * logarithm(size, size - 1.0)) : pow(size, y);
  if (x == 0.0 || isinf(x) || isinf(y)) {
    p = uintBitsToFloat((size > 1.0) == (y > 0.0) ? 0x7f800000u : 0u);
  }
  bool is_odd = whole && abs(y) < 16777216.0 && (int(y) & 1) != 0;
  return floatBitsToInt(x) < 0 && is_odd ? -p : p;
}
)",
                           &kLogarithm};

// Long division of the mantissas, eight bits a step, since x - y * trunc(x / y) is not exact.
constexpr Helper kFloatRemainder = {R"(float float_remainder(float x, float y) {
  if (isnan(x) || isnan(y) || isinf(x) || y == 0.0) return uintBitsToFloat(0x7fc00000u);
  if (abs(x) < abs(y)) return x;
  int x_exponent, y_exponent;
  uint rest = uint(frexp(abs(x), x_exponent) * 16777216.0);
  uint divisor = uint(frexp(abs(y), y_exponent) * 16777216.0);
  rest %= divisor;
  for (int bits = x_exponent - y_exponent; bits > 0; bits -= 8) {
    rest = (rest << min(bits, 8)) % divisor;
  }
  return sign(x) * ldexp(float(rest) / 16777216.0, y_exponent);
}
)",
                                    nullptr, 36};

constexpr Helper kSaturate = {R"(int saturate_to_int(float x) {
  return isnan(x) ? 0 : x >= 2147483648.0 ? 2147483647 : int(max(x, -2147483648.0));
}
)"};

constexpr Helper kQuotient = {R"(int quotient(int x, int y) {
  int q = SHIFTED(int(uint(abs(x)) / max(uint(abs(y)), 1u)));
  return y == 0 ? 0 : (x < 0) == (y < 0) ? q : -q;
}
)"};

constexpr Helper kIntRemainder = {R"(int int_remainder(int x, int y) {
  return y == 0 ? 0 : x - quotient(x, y) * y;
}
)",
                                  &kQuotient};

// Mesa 22 gives a wrong high word if it can see that a factor is 1.
constexpr Helper kHighProduct = {R"(int high_product(int x, int y) {
  uint high, low;
  umulExtended(uint(opaque(x)), uint(opaque(y)), high, low);
  return SHIFTED(int(high));
}
)"};

// Its factors are hidden for the same reason.
constexpr Helper kQ31Product = {R"(int rounded_product(int x, int y) {
  int high, low;
  imulExtended(opaque(x), opaque(y), high, low);
  return (SHIFTED(high) << 1) + SHIFTED((SHIFTED(int(uint(low) >> 30)) + 1) >> 1);
}
)"};

constexpr Helper kNearestShift = {R"(int rounded_shift(int x, int count) {
  int size = SHIFTED(int((uint(x < 0 ? -x : x) + uint(SHIFTED(int(1u << count >> 1)))) >> count));
  return x < 0 ? -size : size;
}
)"};

// A uvec2 is the low and the high word of a 64-bit integer.
constexpr Helper kNegatedPair = {R"(uvec2 negated_if(bool condition, uvec2 x) {
  return condition ? uvec2(0u - x.x, ~x.y + (x.x == 0u ? 1u : 0u)) : x;
}
)"};

// The top 24 bits are rounded by hand, with ties to even: float() may round either way.
constexpr Helper kPairAsFloat = {R"(float pair_as_float(int low, int high) {
  uvec2 x = negated_if(high < 0, uvec2(low, high));
  int exponent = x.y == 0u ? 0 : 32;
  if (x.y == 0u) x = x.yx;
  int shift = (31 - findMSB(x.y)) & 31;
  uint top = x.y << shift | (x.x >> 1) >> (31 - shift);
  uint rest = (top & 255u) | (x.x << shift != 0u ? 1u : 0u), kept = top >> 8;
  if (rest + (kept & 1u) > 128u) kept += 1u;
  float size = float(kept) * intBitsToFloat((127 + exponent + 8 - shift) << 23);
  return high < 0 ? -size : size;
}
)",
                                 &kNegatedPair};

// Long division, a bit at a time. The quotient moves into `x` as the dividend moves out.
constexpr Helper kPairQuotient = {R"(ivec2 pair_quotient(ivec4 words) {
  uvec2 x = negated_if(words.y < 0, uvec2(words.xy)), y = negated_if(words.w < 0, uvec2(words.zw));
  if (y == uvec2(0u)) return ivec2(0);
  uvec2 rest = uvec2(0u);
  for (int i = 0; i < 64; ++i) {
    rest = uvec2(rest.x << 1 | x.y >> 31, rest.y << 1 | rest.x >> 31);
    x = uvec2(x.x << 1, x.y << 1 | x.x >> 31);
    if (rest.y > y.y || (rest.y == y.y && rest.x >= y.x)) {
      rest = uvec2(rest.x - y.x, rest.y - y.y - (rest.x < y.x ? 1u : 0u));
      x.x |= 1u;
    }
  }
  return ivec2(negated_if((words.y < 0) != (words.w < 0), x));
}
)",
                                  &kNegatedPair, 65};

Formula GlslFloatFormula(ScalarOp op) {
  // clang-format off
  switch (op) {
    case kNeg: return {"opaque(-$0)", true};
    case kAbs: return {"abs($0)", true};
    case kRound: return {"roundEven($0)", true};
    case kSqrt: return {"opaque(sqrt($0))", true};
    case kRsqrt: return {"inversesqrt($0)", true};
    case kExp: return {"opaque(exp($0))", true};
    case kExpm1: return {"exp_minus_one($0)", false, &kExpm1Series};
    case kLog: return {"logarithm($0, $0 - 1.0)", false, &kLogarithm};
    case kLog1p: return {"logarithm($0 + 1.0, $0)", false, &kLogarithm};
    case kSin: return {"sine_and_cosine($0).x", false, &kSineAndCosine};
    case kCos: return {"sine_and_cosine($0).y", false, &kSineAndCosine};
    case kTan: return {"tangent($0)", false, &kSineAndCosine};
    case kAsin: return {"angle($0, sqrt((1.0 - $0) * (1.0 + $0)))", false, &kAngle};
    case kAcos: return {"angle(sqrt((1.0 - $0) * (1.0 + $0)), $0)", false, &kAngle};
    case kAtan: return {"angle($0, 1.0)", false, &kAngle};
    case kAtan2: return {"angle($0, $1)", false, &kAngle};
    case kTanh: return {"hyperbolic_tangent($0)", false, &kTangent};
    case kErf: return {"error_function($0)", false, &kErrorFunction};
    case kRoundToHalf: return {"nearest_half($0)", false, &kNearestHalf};
    case kPow: return {"power($0, $1)", false, &kPower};
    case kFloatBits: return {"floatBitsToInt($0)"};
    case kIsNan: return {"(floatBitsToUint($0) & 0x7fffffffu) > 0x7f800000u ? 1 : 0"};
    case kToInt: return {"saturate_to_int($0)", false, &kSaturate};
    case kSub: return {"$0 - opaque($1)", true};
    case kDiv: return {"opaque($0 / opaque($1))", true};
    case kRem: return {"float_remainder($0, $1)", false, &kFloatRemainder};
    case kMin: return {"smaller($0, $1)", false, &kSmaller};
    case kMax: return {"larger($0, $1)", false, &kLarger};
    case kLess: return {"opaque($0 < opaque($1) ? 1 : 0)"};
    case kLessEqual: return {"opaque($0 <= opaque($1) ? 1 : 0)"};
    case kEqual: return {"opaque($0 == opaque($1) ? 1 : 0)"};
    default: return CommonFormula(op, ValueType::kFloat);
  }
  // clang-format on
}

Formula GlslIntFormula(ScalarOp op, ValueType type) {
  // clang-format off
  switch (op) {
    case kAbs: return {"abs($0)", true};
    case kSign: return {"sign($0)", true};
    case kToFloat: return {"opaque(float($0))"};
    case kDiv: return {"quotient($0, $1)", false, &kQuotient};
    case kRem: return {"int_remainder($0, $1)", false, &kIntRemainder};
    case kShiftRight: return {"SHIFTED($0 >> ($1 & 31))", true};
    case kRoundedProduct: return {"rounded_product($0, $1)", false, &kQ31Product};
    case kRoundedShift: return {"rounded_shift($0, $1 & 31)", false, &kNearestShift};
    case kMulHigh: return {"high_product($0, $1)", false, &kHighProduct};
    case kPairToFloat: return {"pair_as_float($0, $1)", false, &kPairAsFloat};
    case kPairDivLow: return {"pair_quotient(ivec4($0, $1, $2, $3)).x", false, &kPairQuotient};
    case kPairDivHigh: return {"pair_quotient(ivec4($0, $1, $2, $3)).y", false, &kPairQuotient};
    default: return CommonFormula(op, type);
  }
  // clang-format on
}

}  // namespace

Formula GlslFormula(ScalarOp op, ValueType type) {
  return type == ValueType::kFloat ? GlslFloatFormula(op) : GlslIntFormula(op, type);
}

}  // namespace kiln
