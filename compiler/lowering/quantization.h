#pragma once

#include <cstdint>

#include "compiler/graph/builder.h"

// Affine quantisation: the integer q stands for (q - zero_point) * scale.
namespace kiln {

struct Quantization {
  // Floats and ints. Each is a single value, a vector along `axis`, or of the rank of the quantised
  // tensor and broadcast to it. They need not be constants.
  NodeId scale;
  NodeId zero_point;
  int64_t axis = 0;
};

// The integers that a quantised value saturates to, ends included.
struct QuantizedRange {
  int64_t min = 0;
  int64_t max = 0;
};

// The range of an integer type, cut to that of int64.
QuantizedRange RangeOf(DataType type);

// Whole numbers, as ints or as longs if the range needs those. NaN gives 0.
NodeId SaturateTo(GraphBuilder& b, NodeId x, QuantizedRange range);

// Where a value halfway between two steps goes.
enum class Ties : uint8_t { kToEven, kAwayFromZero };

// Kernels are fastest on unsigned bytes, so an int8 is computed as its code, which is this much
// more.
inline constexpr int kInt8CodeOffset = 128;

// Adds kInt8CodeOffset to ints. That takes no node where Quantize or RoundSteps made them.
NodeId CodesOfInt8(GraphBuilder& b, NodeId x);

// A scale or zero point in a shape that broadcasts against `x`.
NodeId AlignedParameter(GraphBuilder& b, NodeId parameter, NodeId x, int64_t axis);

// Ints to floats.
NodeId Dequantize(GraphBuilder& b, NodeId q, const Quantization& quantization);

// Floats to ints, or to longs if the range needs those.
NodeId Quantize(GraphBuilder& b, NodeId x, const Quantization& quantization, QuantizedRange range,
                Ties ties = Ties::kToEven);

// Quantize of floats that are divided by their scale already. `zero_point` broadcasts to them.
NodeId RoundSteps(GraphBuilder& b, NodeId steps, NodeId zero_point, QuantizedRange range,
                  Ties ties = Ties::kToEven);

// Dequantize of Quantize, computed in floats throughout.
NodeId FakeQuantize(GraphBuilder& b, NodeId x, const Quantization& quantization,
                    QuantizedRange range, Ties ties = Ties::kToEven);

}  // namespace kiln
