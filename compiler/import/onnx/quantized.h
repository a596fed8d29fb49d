#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/import/onnx/call.h"
#include "compiler/lowering/integer_products.h"
#include "compiler/lowering/quantization.h"

// What the standard quantised operators share with ONNX Runtime's.
namespace kiln::onnx {

// An input that is 0 if left out.
NodeId ZeroPoint(GraphBuilder& b, Call& call, int input);

// Ints of that dtype, with zero points that may lie along `axis`. Those of an int8 that is not a
// constant become unsigned.
Factor AsFactor(GraphBuilder& b, NodeId x, DataType type, NodeId zero_point, int64_t axis);
// The same for an 8-bit input.
Factor ReadFactor(GraphBuilder& b, Call& call, int input, int zero_point, int64_t axis);

// (values - zero_point) * scale. The other two broadcast to the values, which may be floats.
struct ScaledTerm {
  NodeId values;
  NodeId scale;
  std::optional<NodeId> zero_point;
};

NodeId RealValue(GraphBuilder& b, const ScaledTerm& term);

// Quantize of a sum, as ONNX Runtime's integer kernels round it: each term is multiplied once, by
// the quotient of its scale and the result's, which is a single one.
NodeId Requantize(GraphBuilder& b, const std::vector<ScaledTerm>& terms,
                  const Quantization& quantization, QuantizedRange range);

// Spreads the range of `x`, widened to hold 0, over that of uint8.
Quantization DynamicQuantization(GraphBuilder& b, NodeId x);

}  // namespace kiln::onnx
