// Operators that combine bytes along axes.

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/integer_rules.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::tflite {
namespace {

template <bool kAverages>
std::optional<NodeId> TotalOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  constexpr int64_t kMostTerms = 1 << 23;
  const std::optional<CodedInput> x = op.Codes(0);
  if (!x) return std::nullopt;
  const Ints axes = ReducedAxes(b, op);
  int64_t count = 1;
  for (const int64_t axis : axes) {
    if (!b.size(x->codes, axis).is_constant()) return std::nullopt;
    count *= b.extent(x->codes, axis);
  }
  if (count == 0 || count > kMostTerms) return std::nullopt;
  Multiplier multiplier = MultiplierFor(x->scale / out.scale);
  if (kAverages) {
    const int bits = std::min(std::ilogb(static_cast<double>(count)), 31 + multiplier.exponent);
    multiplier = {(multiplier.fraction << bits) / count, multiplier.exponent - bits};
  }
  const NodeId sums = Sub(b, Sum(b, x->codes, axes), static_cast<double>(x->zero * count));
  const NodeId codes = CodesOfSteps(b, Rescale(b, sums, std::array{multiplier}), out);
  return op.Options<fb::ReducerOptions>().keep_dims() ? codes : Squeeze(b, codes, axes);
}

// Below, a number "in Qn" is an int that counts units of 2^-n.

double InQ(int bits, double real) { return std::round(std::ldexp(real, bits)); }

// Of numbers in Qm and Qn, in Q(m + n - 31).
NodeId FixedProduct(GraphBuilder& b, Operand x, Operand y) {
  return Binary(b, ScalarOp::kRoundedProduct, x, y);
}

NodeId Halved(GraphBuilder& b, NodeId x, Operand times) {
  return Binary(b, ScalarOp::kRoundedShift, x, times);
}

constexpr int kExponentBits = 26;
constexpr double kAlmostOne = std::numeric_limits<int32_t>::max();

// exp(x) in Q31, for x <= 0 in Q26. Four terms of the series around -1/8 give that of the part from
// -1/4 to 0, and each bit of the rest adds a factor.
NodeId FixedExp(GraphBuilder& b, NodeId x) {
  const double quarter = InQ(kExponentBits, 0.25);
  const NodeId part = Sub(b, Binary(b, ScalarOp::kAnd, x, quarter - 1), quarter);
  const NodeId u = Add(b, Mul(b, part, 1 << (31 - kExponentBits)), InQ(31, 0.125));
  const NodeId square = FixedProduct(b, u, u);
  const NodeId cube = FixedProduct(b, square, u);
  const NodeId tail = Add(b, Halved(b, FixedProduct(b, square, square), 2), cube);
  const NodeId curve = Halved(b, Add(b, FixedProduct(b, tail, InQ(31, 1.0 / 3)), square), 1);
  const double centre = InQ(31, std::exp(-0.125));
  NodeId result = Add(b, FixedProduct(b, Add(b, u, curve), centre), centre);
  const NodeId rest = Sub(b, part, x);
  for (int bit = kExponentBits - 2; bit < 31; ++bit) {
    const NodeId is_set = Cast(b, Binary(b, ScalarOp::kAnd, rest, 1 << bit), ValueType::kBool);
    const double factor = InQ(31, std::exp(-std::ldexp(1, bit - kExponentBits)));
    result = Select(b, is_set, FixedProduct(b, result, factor), result);
  }
  return Select(b, Equal(b, x, 0), kAlmostOne, result);
}

// 1 / (2x), for x from 1/2 to 1, both in Q31. Three of Newton's steps in Q29 refine a line.
NodeId FixedHalfReciprocal(GraphBuilder& b, NodeId x) {
  NodeId guess = Add(b, FixedProduct(b, x, InQ(29, -32.0 / 17)), InQ(29, 48.0 / 17));
  for (int step = 0; step < 3; ++step) {
    const NodeId error = Sub(b, InQ(29, 1), FixedProduct(b, x, guess));
    guess = Add(b, guess, Mul(b, FixedProduct(b, guess, error), 4));
  }
  const NodeId doubled = Mul(b, guess, 2);
  return Select(b, Less(b, guess, InQ(29, 2)), doubled, kAlmostOne);
}

// In Q31, the weight of each distance below a row's largest code.
NodeId SoftmaxWeights(GraphBuilder& b, Multiplier to_exponent) {
  const int farthest = (31 << kExponentBits) >> to_exponent.exponent;
  const NodeId distances = Iota(b, kLargestCode + 1);
  const NodeId exponents = Rescale(b, Neg(b, Min(b, distances, farthest)), std::array{to_exponent});
  const NodeId weights = FixedExp(b, exponents);
  return Select(b, Greater(b, distances, farthest), 0, weights);
}

// The position of the highest bit of an int of at least 2^8, from a float that holds it exactly.
NodeId HighestBit(GraphBuilder& b, NodeId x) {
  const NodeId top = Cast(b, Binary(b, ScalarOp::kShiftRight, x, 8), ValueType::kFloat);
  return Sub(b, Binary(b, ScalarOp::kShiftRight, Unary(b, ScalarOp::kFloatBits, top), 23), 127 - 8);
}

std::optional<NodeId> SoftmaxOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  // Weights are summed in Q19, which a longer row could overflow.
  constexpr int kSumBits = 19;
  constexpr int64_t kLongestRow = (1 << (31 - kSumBits)) - 1;
  const std::optional<CodedInput> x = op.Codes(0);
  if (!x || b.extent(x->codes, -1) > kLongestRow) return std::nullopt;
  const double beta = op.Options<fb::SoftmaxOptions>().beta();
  const double to_exponent = std::ldexp(beta * x->scale, kExponentBits);
  // The kernel counts in 256ths, whatever the file says.
  const bool has_usual_steps = out.zero == 0 && std::abs(out.scale * 256 - 1) < 0.01;
  if (!has_usual_steps || !(to_exponent > 1 && to_exponent < 0x1p28)) return std::nullopt;

  const NodeId distances = Sub(b, b.Reduce(ScalarOp::kMax, x->codes, {-1}), x->codes);
  const NodeId weights = b.Gather(SoftmaxWeights(b, MultiplierFor(to_exponent)), distances, 0);
  const NodeId total = Sum(b, Halved(b, weights, 31 - kSumBits), {-1});
  const NodeId bit = HighestBit(b, total);
  const NodeId share =
      FixedHalfReciprocal(b, Binary(b, ScalarOp::kShiftLeft, total, Sub(b, 30, bit)));
  const NodeId count = Add(b, bit, 31 - kSumBits - 8);
  // A shift by more than 31 bits leaves nothing.
  const NodeId kept_share = Select(b, Greater(b, count, 31), 0, share);
  return CodesOfSteps(b, Halved(b, FixedProduct(b, weights, kept_share), count), out);
}

constexpr IntegerRule kIntegerReductionRules[] = {
    {"MEAN", TotalOfCodes<true>},
    {"SOFTMAX", SoftmaxOfCodes},
    {"SUM", TotalOfCodes<false>},
};

}  // namespace

std::span<const IntegerRule> IntegerReductionRules() { return kIntegerReductionRules; }

}  // namespace kiln::tflite
