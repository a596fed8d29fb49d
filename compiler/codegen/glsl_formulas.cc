#include "compiler/codegen/glsl_formulas.h"

namespace kiln {
namespace {

using enum ScalarOp;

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
  if (x == 0.0) return y > 0.0 ? 0.0 : uintBitsToFloat(0x7f800000u);
  if (isnan(x) || (x < 0.0 && !whole)) return uintBitsToFloat(0x7fc00000u);
  float p = pow(abs(x), y);
  return x < 0.0 && fract(0.5 * y) != 0.0 ? -p : p;
}
)"};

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
)"};

constexpr Helper kSaturate = {R"(int saturate_to_int(float x) {
  return isnan(x) ? 0 : x >= 2147483648.0 ? 2147483647 : int(max(x, -2147483648.0));
}
)"};

constexpr Helper kQuotient = {R"(int quotient(int x, int y) {
  int q = int(uint(abs(x)) / max(uint(abs(y)), 1u));
  return y == 0 ? 0 : (x < 0) == (y < 0) ? q : -q;
}
)"};

constexpr Helper kIntRemainder = {R"(int int_remainder(int x, int y) {
  return y == 0 ? 0 : x - quotient(x, y) * y;
}
)",
                                  &kQuotient};

}  // namespace

Formula GlslFormula(ScalarOp op, ValueType type) {
  const bool is_float = type == ValueType::kFloat;
  // clang-format off
  switch (op) {
    case kAbs: return {"abs($0)", true};
    case kRound: return {"roundEven($0)", true};
    case kRsqrt: return {"inversesqrt($0)", true};
    case kAsin: return {"angle($0, sqrt((1.0 - $0) * (1.0 + $0)))", false, &kAngle};
    case kAcos: return {"angle(sqrt((1.0 - $0) * (1.0 + $0)), $0)", false, &kAngle};
    case kAtan: return {"angle($0, 1.0)", false, &kAngle};
    case kAtan2: return {"angle($0, $1)", false, &kAngle};
    case kTanh: return {"hyperbolic_tangent($0)", false, &kTangent};
    case kErf: return {"error_function($0)", false, &kErrorFunction};
    case kPow: return {"power($0, $1)", false, &kPower};
    case kIsNan: return {"(floatBitsToUint($0) & 0x7fffffffu) > 0x7f800000u ? 1 : 0"};
    case kToFloat: return {"float($0)"};
    case kToInt: if (is_float) return {"saturate_to_int($0)", false, &kSaturate}; break;
    case kDiv: if (!is_float) return {"quotient($0, $1)", false, &kQuotient}; break;
    case kRem:
      if (is_float) return {"float_remainder($0, $1)", false, &kFloatRemainder};
      return {"int_remainder($0, $1)", false, &kIntRemainder};
    default: break;
  }
  // clang-format on
  return CommonFormula(op, type);
}

}  // namespace kiln
