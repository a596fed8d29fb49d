#include "compiler/import/tflite/fixed_point.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/lowering/math.h"

namespace kiln::tflite {
namespace {

// Any larger factor saturates every result but 0 all the same.
constexpr double kLargestFactor = 0x1p28;

NodeId ChannelInts(GraphBuilder& b, const Ints& values) {
  return b.Integers(values, values.size() == 1 ? Shape() : Shape{std::ssize(values)});
}

NodeId ShiftBy(GraphBuilder& b, ScalarOp op, NodeId x, const Ints& counts) {
  if (std::ranges::count(counts, 0) == std::ssize(counts)) return x;
  return Binary(b, op, x, ChannelInts(b, counts));
}

// Whether x * fraction / 2^shift and the double x * factor reach each whole number at the same x.
bool RoundsLike(double factor, uint64_t fraction, int shift) {
  for (int step = 1; step <= kLargestCode + 1; ++step) {
    const double edge = std::round((step - 0.5) / factor);
    if (edge >= 0x1p31) break;
    const uint64_t halves = static_cast<uint64_t>(edge) * fraction >> (shift - 1);
    const uint64_t nearest = (halves + 1) / 2;
    if (std::round(edge * factor) != static_cast<double>(nearest)) return false;
  }
  return true;
}

}  // namespace

Multiplier MultiplierFor(double factor) {
  Multiplier nearest;
  nearest.fraction =
      std::llround(std::frexp(std::min(factor, kLargestFactor), &nearest.exponent) * 0x1p31);
  if (nearest.fraction == int64_t{1} << 31) nearest = {nearest.fraction / 2, nearest.exponent + 1};
  return nearest.exponent < -31 ? Multiplier() : nearest;
}

NodeId Rescale(GraphBuilder& b, NodeId x, std::span<const Multiplier> multipliers, int headroom) {
  Ints left;
  Ints fractions;
  Ints right;
  for (const auto [fraction, exponent] : multipliers) {
    left.push_back(std::max(exponent, 0) + headroom);
    fractions.push_back(fraction);
    right.push_back(std::max(-exponent, 0));
  }
  // Half of an even number needs no product.
  const bool halves = fractions == Ints{1 << 30} && left[0] > 0;
  if (halves) --left[0];
  x = ShiftBy(b, ScalarOp::kShiftLeft, x, left);
  if (!halves) x = Binary(b, ScalarOp::kRoundedProduct, x, ChannelInts(b, fractions));
  return ShiftBy(b, ScalarOp::kRoundedShift, x, right);
}

NodeId Rescale(GraphBuilder& b, NodeId x, double factor, int headroom) {
  return Rescale(b, x, std::array{MultiplierFor(factor)}, headroom);
}

// The product of the magnitude and an unsigned fraction is cut off, which changes nothing that a
// shift by at least one bit then rounds.
NodeId RescaleRoundingOnce(GraphBuilder& b, NodeId x, std::span<const double> factors) {
  Ints limits;
  Ints left;
  Ints fractions;
  Ints right;
  for (const double given : factors) {
    const double factor = given < 0x1p-32 ? 0 : std::min(given, kLargestFactor);
    int exponent = 0;
    const double exact = std::frexp(factor, &exponent) * 0x1p32;
    // Either neighbour may move a rare tie, but hardly ever both.
    auto fraction = static_cast<uint32_t>(std::min(std::ceil(exact), 0x1p32 - 1));
    if (fraction != exact && !RoundsLike(factor, fraction, 32 - exponent)) {
      fraction = static_cast<uint32_t>(exact);
    }
    left.push_back(factor == 0 ? 0 : std::max(exponent + 1, 0));
    limits.push_back(std::numeric_limits<int32_t>::max() >> left.back());
    fractions.push_back(static_cast<int32_t>(fraction));
    right.push_back(left.back() - exponent);
  }
  NodeId size = Abs(b, x);
  if (std::ranges::any_of(left, [](int64_t count) { return count > 0; })) {
    size = ShiftBy(b, ScalarOp::kShiftLeft, Min(b, size, ChannelInts(b, limits)), left);
  }
  size = Binary(b, ScalarOp::kMulHigh, size, ChannelInts(b, fractions));
  size = ShiftBy(b, ScalarOp::kRoundedShift, size, right);
  return Mul(b, size, Unary(b, ScalarOp::kSign, x));
}

NodeId StepsOf(GraphBuilder& b, const CodedInput& x) { return Sub(b, x.codes, x.zero); }

QuantizedRange CodesBetween(ByteScale scale, float low, float high) {
  const auto code = [&](float real) {
    const double unbounded =
        double{std::round(real / static_cast<float>(scale.scale))} + scale.zero;
    return static_cast<int64_t>(std::clamp<double>(unbounded, 0, kLargestCode));
  };
  return {code(low), code(high)};
}

std::optional<QuantizedRange> CodesAfter(fb::Activation activation, ByteScale scale) {
  if (activation == fb::Activation::NONE) return kAllCodes;
  if (activation == fb::Activation::RELU) return CodesBetween(scale, 0, HUGE_VALF);
  if (activation == fb::Activation::RELU6) return CodesBetween(scale, 0, 6);
  if (activation == fb::Activation::RELU_N1_TO_1) return CodesBetween(scale, -1, 1);
  return std::nullopt;
}

NodeId CodesOfSteps(GraphBuilder& b, NodeId steps, ByteScale scale, QuantizedRange range) {
  return SaturateTo(b, Add(b, steps, scale.zero), range);
}

}  // namespace kiln::tflite
