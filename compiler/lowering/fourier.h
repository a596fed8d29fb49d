#pragma once

#include <cstdint>
#include <optional>

#include "compiler/graph/builder.h"

// Discrete Fourier transforms, as stages of small matrix products. A length of n costs about
// n log n, whatever its factors. Errors are left in the builder.
namespace kiln {

inline constexpr int64_t kLongestTransform = int64_t{1} << 20;

// Floats of one shape.
struct Complex {
  NodeId real;
  // Unset if it is zero throughout. A transform's result always has it.
  std::optional<NodeId> imaginary;
};

NodeId ImaginaryPart(GraphBuilder& b, const Complex& x);
// Does not overflow unless the result does.
NodeId Magnitude(GraphBuilder& b, const Complex& x);

// Each first cuts `axis` to the length that it reads, or pads it with zeros.
Complex Dft(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length);
// It divides by the length.
Complex InverseDft(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length);
// The first length / 2 + 1 frequencies, from which those of a real signal all follow.
Complex OneSidedDft(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length);
// The real signal of that length, from those frequencies.
NodeId InverseOneSidedDft(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length);

}  // namespace kiln
