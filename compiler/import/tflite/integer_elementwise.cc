// Arithmetic on bytes, element by element.

#include <algorithm>
#include <cmath>

#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/integer_rules.h"
#include "compiler/lowering/math.h"

namespace kiln::tflite {
namespace {

// Ints, and what one of them stands for.
struct Counted {
  NodeId ints;
  double unit = 1;
};

// The sum or difference, in units of twice the larger scale over 2^headroom.
Counted CombineSteps(GraphBuilder& b, ScalarOp op, const CodedInput& x, const CodedInput& y,
                     int headroom) {
  const double common = 2 * std::max(x.scale, y.scale);
  const NodeId first = Rescale(b, StepsOf(b, x), x.scale / common, headroom);
  const NodeId second = Rescale(b, StepsOf(b, y), y.scale / common, headroom);
  return {Binary(b, op, first, second), std::ldexp(common, -headroom)};
}

template <ScalarOp kOp, typename Options>
std::optional<NodeId> SumOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(0);
  const std::optional<CodedInput> y = op.Codes(1);
  const auto range = CodesAfter(op.Options<Options>().activation(), out);
  if (!x || !y || !range) return std::nullopt;
  const auto [sum, unit] = CombineSteps(b, kOp, *x, *y, /*headroom=*/20);
  return CodesOfSteps(b, Rescale(b, sum, unit / out.scale), out, *range);
}

std::optional<NodeId> SquaredDifferenceOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(0);
  const std::optional<CodedInput> y = op.Codes(1);
  if (!x || !y) return std::nullopt;
  const auto [difference, unit] = CombineSteps(b, ScalarOp::kSub, *x, *y, /*headroom=*/7);
  return CodesOfSteps(b, Rescale(b, Square(b, difference), unit * unit / out.scale), out);
}

NodeId ProductOfSteps(GraphBuilder& b, const CodedInput& x, const CodedInput& y, ByteScale out) {
  const NodeId first = StepsOf(b, x);
  return Rescale(b, Mul(b, first, StepsOf(b, y)), x.scale * y.scale / out.scale);
}

std::optional<NodeId> ProductOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(0);
  const std::optional<CodedInput> y = op.Codes(1);
  const auto range = CodesAfter(op.Options<fb::MulOptions>().activation(), out);
  if (!x || !y || !range) return std::nullopt;
  return CodesOfSteps(b, ProductOfSteps(b, *x, *y, out), out, *range);
}

bool HaveSameCodes(ByteScale x, ByteScale y) { return x.scale == y.scale && x.zero == y.zero; }

std::optional<NodeId> ClampCodes(GraphBuilder& b, const Operator& op, ByteScale out, float low,
                                 float high) {
  const std::optional<CodedInput> x = op.Codes(0);
  if (!x) return std::nullopt;
  const QuantizedRange range = CodesBetween(out, low, high);
  if (HaveSameCodes(*x, out)) return SaturateTo(b, x->codes, range);
  return CodesOfSteps(b, Rescale(b, StepsOf(b, *x), x->scale / out.scale), out, range);
}

std::optional<NodeId> ReluOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  return ClampCodes(b, op, out, 0, HUGE_VALF);
}

template <int kLow, int kHigh>
std::optional<NodeId> ClampCodesTo(GraphBuilder& b, const Operator& op, ByteScale out) {
  return ClampCodes(b, op, out, kLow, kHigh);
}

std::optional<NodeId> AbsOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(0);
  if (!x) return std::nullopt;
  return CodesOfSteps(b, Rescale(b, Abs(b, StepsOf(b, *x)), x->scale / out.scale), out);
}

// `sloped` has the result's steps where `x` is negative.
NodeId LeakCodes(GraphBuilder& b, const CodedInput& x, NodeId sloped, ByteScale out) {
  const NodeId kept = Rescale(b, StepsOf(b, x), x.scale / out.scale);
  return CodesOfSteps(b, Select(b, Less(b, x.codes, x.zero), sloped, kept), out);
}

std::optional<NodeId> LeakyReluOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(0);
  const float slope = op.Options<fb::LeakyReluOptions>().alpha();
  if (!x || !std::isfinite(slope)) return std::nullopt;
  const NodeId sloped = Rescale(b, StepsOf(b, *x), x->scale * std::abs(slope) / out.scale);
  return LeakCodes(b, *x, slope < 0 ? Neg(b, sloped) : sloped, out);
}

std::optional<NodeId> PreluOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(0);
  const std::optional<CodedInput> slopes = op.Codes(1);
  if (!x || !slopes) return std::nullopt;
  return LeakCodes(b, *x, ProductOfSteps(b, *x, *slopes, out), out);
}

// The least float whose quotient by `scale` rounds to more than `steps`.
float FirstFloatAbove(float steps, float scale) {
  const auto is_above = [&](float x) { return std::round(x / scale) > steps; };
  float x = (steps + 0.5F) * scale;
  while (is_above(x)) x = std::nextafter(x, -HUGE_VALF);
  while (!is_above(x)) x = std::nextafter(x, HUGE_VALF);
  return x;
}

// A GPU's division may be off in its last bits, and the pixels of a normalised picture often lie on
// ties. So a product only finds the two nearest codes, and a comparison decides.
NodeId QuantizeFloats(GraphBuilder& b, NodeId x, ByteScale out) {
  std::vector<float> edges(kLargestCode);
  for (int code = 0; code < kLargestCode; ++code) {
    edges[code] =
        FirstFloatAbove(static_cast<float>(code - out.zero), static_cast<float>(out.scale));
  }
  const NodeId lower =
      SaturateTo(b, Add(b, Mul(b, x, 1 / out.scale), out.zero), {0, kLargestCode - 1});
  const NodeId edge = b.Gather(b.Floats(edges, {kLargestCode}), lower, 0);
  return Add(b, lower, Cast(b, GreaterEqual(b, x, edge), ValueType::kInt));
}

std::optional<NodeId> QuantizeToCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  if (const std::optional<CodedInput> x = op.Codes(0)) {
    if (HaveSameCodes(*x, out)) return x->codes;
    return CodesOfSteps(b, Rescale(b, StepsOf(b, *x), x->scale / out.scale), out);
  }
  if (b.type(op.Input(0)) != ValueType::kFloat) return std::nullopt;
  return QuantizeFloats(b, op.Input(0), out);
}

constexpr IntegerRule kIntegerElementwiseRules[] = {
    {"ABS", AbsOfCodes},
    {"ADD", SumOfCodes<ScalarOp::kAdd, fb::AddOptions>},
    {"LEAKY_RELU", LeakyReluOfCodes},
    {"MUL", ProductOfCodes},
    {"PRELU", PreluOfCodes},
    {"QUANTIZE", QuantizeToCodes},
    {"RELU", ReluOfCodes},
    {"RELU6", ClampCodesTo<0, 6>},
    {"RELU_0_TO_1", ClampCodesTo<0, 1>},
    {"RELU_N1_TO_1", ClampCodesTo<-1, 1>},
    {"SQUARED_DIFFERENCE", SquaredDifferenceOfCodes},
    {"SUB", SumOfCodes<ScalarOp::kSub, fb::SubOptions>},
};

}  // namespace

std::span<const IntegerRule> IntegerElementwiseRules() { return kIntegerElementwiseRules; }

}  // namespace kiln::tflite
