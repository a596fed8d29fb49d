#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"

namespace kiln {
namespace {

using enum ScalarOp;

// The operands that the op does not have repeat its last one.
enum RowTensor : uint8_t { kFirst, kSecond, kThird, kResult, kRowTensors };
using MapRow = Row<kRowTensors>;

// Applies a function along one row, to operands of type In.
template <typename In>
struct RowMapper {
  const MapRow& row;
  Arguments arguments;
  Tensor& result;

  // Real results are rounded to float; integers and bools wrap to 32 bits.
  template <typename Function>
  void operator()(Function function) const {
    using Out = std::conditional_t<std::is_floating_point_v<decltype(function(In{}, In{}))>, float,
                                   int32_t>;
    const In* x = arguments.front().As<In>();
    const In* y = arguments.back().As<In>();
    Out* out = result.As<Out>().data() + row.first[kResult];
    for (int64_t i = 0; i < row.count; ++i) {
      out[i] = static_cast<Out>(function(x[row.Index(kFirst, i)], y[row.Index(kSecond, i)]));
    }
  }
};

// Computed in double, so that the rounded result hardly depends on the host's maths library.
double RealFunction(ScalarOp op, double x, double y) {
  // clang-format off
  switch (op) {
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kRound: return std::nearbyint(x);
    case kSqrt: return std::sqrt(x);
    case kRsqrt: return 1 / std::sqrt(x);
    case kExp: return std::exp(x);
    case kLog: return std::log(x);
    case kSin: return std::sin(x);
    case kCos: return std::cos(x);
    case kTan: return std::tan(x);
    case kAsin: return std::asin(x);
    case kAcos: return std::acos(x);
    case kAtan: return std::atan(x);
    case kTanh: return std::tanh(x);
    case kSigmoid: return 1 / (1 + std::exp(-x));
    case kErf: return std::erf(x);
    case kRem: return std::fmod(x, y);
    case kPow: return std::pow(x, y);
    case kAtan2: return std::atan2(x, y);
    default: std::abort();  // The builder admits no other op on floats.
  }
  // clang-format on
}

// The ops that read alike for floats and ints. Ints are widened so that nothing overflows.
template <typename T, typename In>
bool MapNumbers(ScalarOp op, const RowMapper<In>& map) {
  // clang-format off
  switch (op) {
    case kNeg: map([](T x, T) { return -x; }); break;
    case kAbs: map([](T x, T) { return std::abs(x); }); break;
    case kSign: map([](T x, T) { return x > 0 ? T{1} : x < 0 ? T{-1} : x; }); break;
    case kToFloat: map([](T x, T) { return static_cast<float>(x); }); break;
    case kToInt: map([](T x, T) { return SaturateToInt(static_cast<double>(x)); }); break;
    case kToBool: map([](T x, T) { return x != 0; }); break;
    case kAdd: map([](T x, T y) { return x + y; }); break;
    case kSub: map([](T x, T y) { return x - y; }); break;
    case kMul: map([](T x, T y) { return x * y; }); break;
    case kMin: map([](T x, T y) { return std::min(x, y); }); break;
    case kMax: map([](T x, T y) { return std::max(x, y); }); break;
    case kLess: map([](T x, T y) { return x < y; }); break;
    case kLessEqual: map([](T x, T y) { return x <= y; }); break;
    case kEqual: map([](T x, T y) { return x == y; }); break;
    default: return false;
  }
  // clang-format on
  return true;
}

void MapFloats(ScalarOp op, const RowMapper<float>& map) {
  if (MapNumbers<float>(op, map)) return;
  if (op == kDiv) return map([](float x, float y) { return x / y; });
  if (op == kIsNan) return map([](float x, float) { return std::isnan(x); });
  map([op](float x, float y) { return RealFunction(op, x, y); });
}

void MapIntsOrBools(ScalarOp op, const RowMapper<int32_t>& map) {
  using T = int64_t;
  if (MapNumbers<T>(op, map)) return;
  const T all_bits = map.arguments.front().type == ValueType::kBool ? 1 : -1;
  // clang-format off
  switch (op) {
    case kDiv: return map([](T x, T y) { return y == 0 ? 0 : x / y; });
    case kRem: return map([](T x, T y) { return y == 0 ? 0 : x % y; });
    case kNot: return map([all_bits](T x, T) { return x ^ all_bits; });
    case kAnd: return map([](T x, T y) { return x & y; });
    case kOr: return map([](T x, T y) { return x | y; });
    case kXor: return map([](T x, T y) { return x ^ y; });
    case kShiftLeft: return map([](T x, T y) { return x << (y & 31); });
    case kShiftRight: return map([](T x, T y) { return x >> (y & 31); });
    default: std::abort();  // The builder admits no other op on ints or bools.
  }
  // clang-format on
}

void SelectRow(const MapRow& row, Arguments arguments, Tensor& result) {
  for (int64_t i = 0; i < row.count; ++i) {
    const bool condition = arguments[kFirst].As<int32_t>()[row.Index(kFirst, i)] != 0;
    const RowTensor chosen = condition ? kSecond : kThird;
    std::memcpy(&result.As<int32_t>()[row.Index(kResult, i)],
                arguments[chosen].As<int32_t>() + row.Index(chosen, i), sizeof(int32_t));
  }
}

}  // namespace

void Evaluate(const op::Map& map, Arguments arguments, Tensor& result) {
  std::array<Ints, kRowTensors> strides;
  for (size_t i = 0; i < kResult; ++i) {
    strides[i] = BroadcastStrides(arguments[std::min(i, arguments.size() - 1)].shape);
  }
  strides[kResult] = BroadcastStrides(result.shape);
  ForEachRow(result.shape, strides, [&](const MapRow& row) {
    if (map.op == kSelect) {
      SelectRow(row, arguments, result);
    } else if (arguments.front().type == ValueType::kFloat) {
      MapFloats(map.op, {row, arguments, result});
    } else {
      MapIntsOrBools(map.op, {row, arguments, result});
    }
  });
}

}  // namespace kiln
