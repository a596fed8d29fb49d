#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/quantization.h"

// How TFLite's integer kernels take ints from one scale to another. Factors are finite and not
// negative. Where there are several, they lie along the last axis.
namespace kiln::tflite {

// fraction * 2^(exponent - 31).
struct Multiplier {
  int64_t fraction = 0;
  int exponent = 0;
};

// The nearest whose fraction has 31 bits, or 0 if the exponent would be below -31.
Multiplier MultiplierFor(double factor);

// Shifts `x` left by `headroom` and by a positive exponent, and then rounds twice: in the product
// with the fraction, and in the right shift by a negative exponent.
NodeId Rescale(GraphBuilder& b, NodeId x, std::span<const Multiplier> multipliers,
               int headroom = 0);
NodeId Rescale(GraphBuilder& b, NodeId x, double factor, int headroom = 0);

// x * factor as a double would round it, with ties away from zero, wherever that is at most 256.
NodeId RescaleRoundingOnce(GraphBuilder& b, NodeId x, std::span<const double> factors);

// The codes less that of 0.
NodeId StepsOf(GraphBuilder& b, const CodedInput& x);

inline constexpr QuantizedRange kAllCodes = {0, kLargestCode};

// The codes of the real numbers from `low` to `high`.
QuantizedRange CodesBetween(ByteScale scale, float low, float high);
// Those that a fused activation leaves. Unset if it is no clamp.
std::optional<QuantizedRange> CodesAfter(fb::Activation activation, ByteScale scale);

// The inverse of StepsOf, which saturates.
NodeId CodesOfSteps(GraphBuilder& b, NodeId steps, ByteScale scale,
                    QuantizedRange range = kAllCodes);

}  // namespace kiln::tflite
