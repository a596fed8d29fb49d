// Operators that look each byte up in a table. The tables are folded from a constant of all codes.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/integer_rules.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::tflite {
namespace {

NodeId EveryStep(GraphBuilder& b, ByteScale scale) {
  return Sub(b, Iota(b, kLargestCode + 1), scale.zero);
}

NodeId TableOfReals(GraphBuilder& b, NodeId reals, ByteScale out) {
  return RoundSteps(b, Mul(b, reals, 1 / out.scale), b.Scalar(out.zero), kAllCodes,
                    Ties::kAwayFromZero);
}

template <NodeId (*kFunction)(GraphBuilder&, NodeId)>
std::optional<NodeId> LookUpReals(GraphBuilder& b, const Operator& op, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(0);
  if (!x) return std::nullopt;
  const NodeId reals = Mul(b, Cast(b, EveryStep(b, *x), ValueType::kFloat), x->scale);
  return b.Gather(TableOfReals(b, kFunction(b, reals), out), x->codes, 0);
}

// These two round each step to a float as TFLite does, which decides ties.
NodeId StepwiseLogistic(GraphBuilder& b, NodeId x) {
  return Div(b, 1, Add(b, Exp(b, Neg(b, x)), 1));
}

NodeId StepwiseGeluTanh(GraphBuilder& b, NodeId x) {
  const NodeId cubic = Add(b, x, Mul(b, Mul(b, Mul(b, x, 0.044715), x), x));
  const NodeId curve = Tanh(b, Mul(b, cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi));
  return Mul(b, Mul(b, x, 0.5), Add(b, curve, 1));
}

NodeId PlainElu(GraphBuilder& b, NodeId x) { return Elu(b, x); }

std::optional<NodeId> GeluOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  return op.Options<fb::GeluOptions>().approximate() ? LookUpReals<StepwiseGeluTanh>(b, op, out)
                                                     : LookUpReals<Gelu>(b, op, out);
}

// The root of the steps is taken to 20 bits, and then rescaled. That of 0 is the largest code.
std::optional<NodeId> RsqrtOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  constexpr int kBits = 20;
  const std::optional<CodedInput> x = op.Codes(0);
  if (!x) return std::nullopt;
  Ints roots(kLargestCode + 1);
  for (int code = x->zero + 1; code <= kLargestCode; ++code) {
    roots[code] = std::llround((1 << kBits) / std::sqrt(code - x->zero));
  }
  const double factor = std::ldexp(1.0 / (std::sqrt(x->scale) * out.scale), -kBits);
  const NodeId steps = Rescale(b, b.Integers(roots, {kLargestCode + 1}), factor);
  const NodeId is_positive = Greater(b, EveryStep(b, *x), 0);
  return b.Gather(Select(b, is_positive, CodesOfSteps(b, steps, out), kLargestCode), x->codes, 0);
}

// A Multiplier whose fraction has 15 bits, and is held in the top of its 31.
Multiplier ShortMultiplier(double factor) {
  const auto [fraction, exponent] = MultiplierFor(factor);
  return {std::min<int64_t>((fraction + 0x8000) >> 16, 0x7fff) << 16, exponent};
}

// All in 16 bits: the steps with 7 more bits, times a gate that rises from 0 at -3 to 2^15 at 3.
std::optional<NodeId> HardSwishOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(0);
  if (!x) return std::nullopt;
  const double fine_scale = x->scale / 128;
  const Multiplier to_output = ShortMultiplier(fine_scale / out.scale);
  const Multiplier to_gate = ShortMultiplier(fine_scale / (3.0 / 32768));
  if (to_output.exponent > 0 || to_gate.exponent > 16) return std::nullopt;
  const auto times = [&](NodeId ints, Multiplier multiplier) {
    return Binary(b, ScalarOp::kRoundedProduct, ints, static_cast<double>(multiplier.fraction));
  };
  const auto doubled = [&](NodeId ints, int count) {
    return SaturateTo(b, Mul(b, ints, 1 << count), RangeOf(DataType::kInt16));
  };
  const NodeId fine = Mul(b, EveryStep(b, *x), 128);
  const NodeId centered_gate =
      to_gate.exponent > 0
          ? doubled(times(doubled(fine, to_gate.exponent - 1), to_gate), 1)
          : Binary(b, ScalarOp::kRoundedShift, times(fine, to_gate), -to_gate.exponent);
  const NodeId gate = Div(b, Add(b, centered_gate, 1 << 15), 2);
  const NodeId gated = Div(b, Mul(b, gate, times(fine, to_output)), 1 << 15);
  const NodeId steps = Binary(b, ScalarOp::kRoundedShift, gated, -to_output.exponent);
  return b.Gather(CodesOfSteps(b, steps, out), x->codes, 0);
}

// A part with other steps is taken to the result's through floats.
std::optional<NodeId> ConcatenationOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const auto& options = op.Options<fb::ConcatenationOptions>();
  if (options.activation() != fb::Activation::NONE) return std::nullopt;
  std::vector<NodeId> parts;
  for (int i = 0; i < op.input_count(); ++i) {
    const std::optional<CodedInput> x = op.Codes(i);
    if (!x || b.rank(x->codes) == 0) return std::nullopt;
    parts.push_back(x->codes);
    if (x->scale == out.scale && x->zero == out.zero) continue;
    const float factor = static_cast<float>(x->scale) * static_cast<float>(1 / out.scale);
    const NodeId scaled = Mul(b, Cast(b, Iota(b, kLargestCode + 1), ValueType::kFloat), factor);
    const NodeId steps = Sub(b, scaled, static_cast<float>(x->zero) * factor);
    const NodeId table = RoundSteps(b, steps, b.Scalar(out.zero), kAllCodes, Ties::kAwayFromZero);
    parts.back() = b.Gather(table, x->codes, 0);
  }
  return b.Concat(parts, options.axis());
}

constexpr IntegerRule kIntegerTableRules[] = {
    {"CONCATENATION", ConcatenationOfCodes},
    {"ELU", LookUpReals<PlainElu>},
    {"EXP", LookUpReals<Exp>},
    {"GELU", GeluOfCodes},
    {"HARD_SWISH", HardSwishOfCodes},
    {"LOG", LookUpReals<Log>},
    {"LOGISTIC", LookUpReals<StepwiseLogistic>},
    {"RSQRT", RsqrtOfCodes},
    {"TANH", LookUpReals<Tanh>},
};

}  // namespace

std::span<const IntegerRule> IntegerTableRules() { return kIntegerTableRules; }

}  // namespace kiln::tflite
