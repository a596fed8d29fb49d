#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

using enum ScalarOp;

// The operands, and then the result. The operands that the op does not have repeat its last one.
constexpr size_t kResult = kMaxArity;
using MapRow = Row<kResult + 1>;

// Applies a function along one row, to operands of type In.
template <typename In>
struct RowMapper {
  const MapRow& row;
  Arguments arguments;
  Tensor& result;

  In At(size_t operand, int64_t i) const {
    return arguments[operand].As<In>()[row.Index(operand, i)];
  }

  // Stores `function(x, y)` as Out, which rounds or wraps it.
  template <typename Out = In, typename Function>
  void Apply(Function function) const {
    const In* x = arguments.front().As<In>();
    const In* y = arguments.back().As<In>();
    Out* out = result.As<Out>().data() + row.first[kResult];
    for (int64_t i = 0; i < row.count; ++i) {
      out[i] = static_cast<Out>(function(x[row.Index(0, i)], y[row.Index(1, i)]));
    }
  }

  template <typename Function>
  void Test(Function function) const {
    Apply<int32_t>(function);
  }
};

// The ops that read alike for every type.
template <typename T>
bool MapNumbers(ScalarOp op, const RowMapper<T>& map) {
  using W = Wrapping<T>;
  // clang-format off
  switch (op) {
    case kNeg: map.Apply([](W x, W) { return -x; }); break;
    case kSign: map.Apply([](T x, T) { return x > 0 ? T{1} : x < 0 ? T{-1} : x; }); break;
    case kToFloat: map.template Apply<float>([](T x, T) { return x; }); break;
    case kToDouble: map.template Apply<double>([](T x, T) { return x; }); break;
    case kToBool: map.Test([](T x, T) { return x != 0; }); break;
    case kAdd: map.Apply([](W x, W y) { return x + y; }); break;
    case kSub: map.Apply([](W x, W y) { return x - y; }); break;
    case kMul: map.Apply([](W x, W y) { return x * y; }); break;
    case kMin: map.Apply([](T x, T y) { return Smaller(x, y); }); break;
    case kMax: map.Apply([](T x, T y) { return Larger(x, y); }); break;
    case kLess: map.Test([](T x, T y) { return x < y; }); break;
    case kLessEqual: map.Test([](T x, T y) { return x <= y; }); break;
    case kEqual: map.Test([](T x, T y) { return x == y; }); break;
    default: return false;
  }
  // clang-format on
  return true;
}

template <typename T>
void MapReals(ScalarOp op, const RowMapper<T>& map) {
  // clang-format off
  switch (op) {
    case kAbs: return map.Apply([](T x, T) { return std::abs(x); });
    case kDiv: return map.Apply([](T x, T y) { return x / y; });
    case kIsNan: return map.Test([](T x, T) { return std::isnan(x); });
    case kFloatBits: return map.template Apply<int32_t>([](float x, T) { return std::bit_cast<int32_t>(x); });
    case kToInt: return map.template Apply<int32_t>([](T x, T) { return SaturateToInt(x); });
    case kToLong: return map.template Apply<int64_t>([](T x, T) { return SaturateToLong(x); });
    default: return map.Apply([op](T x, T y) { return RealFunction(op, x, y); });
  }
  // clang-format on
}

int64_t Quotient(int64_t x, int64_t y) {
  if (y == -1) return static_cast<int64_t>(-static_cast<uint64_t>(x));
  return y == 0 ? 0 : x / y;
}

int64_t RoundedShift(int64_t x, int count) {
  return (x + (((int64_t{1} << count) - (x < 0 ? 1 : 0)) >> 1)) >> count;
}

int64_t Pair(int64_t low, int64_t high) { return high << 32 | static_cast<uint32_t>(low); }

template <typename T>
void DividePairs(int shift, const RowMapper<T>& map) {
  for (int64_t i = 0; i < map.row.count; ++i) {
    const int64_t quotient =
        Quotient(Pair(map.At(0, i), map.At(1, i)), Pair(map.At(2, i), map.At(3, i)));
    map.result.template As<T>()[map.row.Index(kResult, i)] = static_cast<T>(quotient >> shift);
  }
}

template <typename T>
void MapIntegers(ScalarOp op, const RowMapper<T>& map) {
  using W = Wrapping<T>;
  constexpr T kLongestShift = 8 * sizeof(T) - 1;
  const T all_bits = map.arguments.front().type == ValueType::kBool ? 1 : -1;
  // clang-format off
  switch (op) {
    case kAbs: return map.Apply([](T x, T) { return x < 0 ? -static_cast<W>(x) : static_cast<W>(x); });
    case kToInt: return map.template Apply<int32_t>([](T x, T) { return x; });
    case kToLong: return map.template Apply<int64_t>([](T x, T) { return x; });
    case kDiv: return map.Apply([](T x, T y) { return Quotient(x, y); });
    case kRem: return map.Apply([](T x, T y) { return y == 0 || y == -1 ? 0 : x % y; });
    case kNot: return map.Apply([all_bits](T x, T) { return x ^ all_bits; });
    case kAnd: return map.Apply([](T x, T y) { return x & y; });
    case kOr: return map.Apply([](T x, T y) { return x | y; });
    case kXor: return map.Apply([](T x, T y) { return x ^ y; });
    case kShiftLeft: return map.Apply([](T x, T y) { return x << (y & kLongestShift); });
    case kShiftRight: return map.Apply([](T x, T y) { return x >> (y & kLongestShift); });
    case kRoundedProduct: return map.Apply([](int32_t x, int32_t y) { return (int64_t{x} * y + (1 << 30)) >> 31; });
    case kRoundedShift: return map.Apply([](int32_t x, int32_t y) { return RoundedShift(x, y & 31); });
    case kMulHigh: return map.Apply([](uint32_t x, uint32_t y) { return uint64_t{x} * y >> 32; });
    case kPairToFloat: return map.template Apply<float>([](T x, T y) { return Pair(x, y); });
    case kPairDivLow: return DividePairs(0, map);
    case kPairDivHigh: return DividePairs(32, map);
    default: std::abort();  // The builder admits no other op on integers or bools.
  }
  // clang-format on
}

template <typename T>
void SelectRow(const RowMapper<T>& map) {
  const MapRow& row = map.row;
  for (int64_t i = 0; i < row.count; ++i) {
    const bool condition = map.arguments[0].template As<int32_t>()[row.Index(0, i)] != 0;
    map.result.template As<T>()[row.Index(kResult, i)] = map.At(condition ? 1 : 2, i);
  }
}

template <typename T>
void MapRowOf(ScalarOp op, const RowMapper<T>& map) {
  if (op == kSelect) return SelectRow(map);
  if (MapNumbers(op, map)) return;
  if constexpr (std::is_integral_v<T>) {
    MapIntegers(op, map);
  } else {
    MapReals(op, map);
  }
}

}  // namespace

// Computed in double, so that a result that is rounded to float hardly depends on the host's maths
// library.
double RealFunction(ScalarOp op, double x, double y) {
  // clang-format off
  switch (op) {
    case kNeg: return -x;
    case kAbs: return std::abs(x);
    case kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kRound: return std::nearbyint(x);
    case kSqrt: return std::sqrt(x);
    case kRsqrt: return 1 / std::sqrt(x);
    case kExp: return std::exp(x);
    case kExpm1: return std::expm1(x);
    case kLog: return std::log(x);
    case kLog1p: return std::log1p(x);
    case kSin: return std::sin(x);
    case kCos: return std::cos(x);
    case kTan: return std::tan(x);
    case kAsin: return std::asin(x);
    case kAcos: return std::acos(x);
    case kAtan: return std::atan(x);
    case kTanh: return std::tanh(x);
    case kSigmoid: return 1 / (1 + std::exp(-x));
    case kErf: return std::erf(x);
    case kRoundToHalf: return HalfToFloat(FloatToHalf(static_cast<float>(x)));
    case kDiv: return x / y;
    case kRem: return std::fmod(x, y);
    case kPow: return std::pow(x, y);
    case kAtan2: return std::atan2(x, y);
    default: std::abort();  // The callers compute the other ops themselves.
  }
  // clang-format on
}

void Evaluate(const op::Map& map, Arguments arguments, Tensor& result) {
  std::array<Ints, kResult + 1> strides;
  for (size_t i = 0; i < kResult; ++i) {
    strides[i] = BroadcastStrides(arguments[std::min(i, arguments.size() - 1)].shape);
  }
  strides[kResult] = BroadcastStrides(result.shape);
  WithHostType(arguments.back().type, [&]<typename T>(T) {
    ForEachRow(result.shape, strides, [&](const MapRow& row) {
      MapRowOf<T>(map.op, {row, arguments, result});
    });
  });
}

}  // namespace kiln
