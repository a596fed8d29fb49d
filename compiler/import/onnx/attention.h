#pragma once

#include <cstdint>
#include <limits>

#include "compiler/graph/builder.h"

// What the standard attention operators share with ONNX Runtime's.
namespace kiln::onnx {

// The bias that hides a key.
inline constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Between [batch, sequence, heads * features] and [batch, heads, sequence, features].
NodeId SplitHeads(GraphBuilder& b, NodeId x, int64_t heads);
NodeId MergeHeads(GraphBuilder& b, NodeId x);

// Keys or values with a head for each of the query's.
NodeId RepeatHeads(GraphBuilder& b, NodeId x, int64_t heads);

// Scores squeezed to within `cap` of 0. A cap of 0 means none.
NodeId SoftCap(GraphBuilder& b, NodeId scores, double cap);

// Turns the first `pairs` pairs of each head's features. The angles' cosines and sines are
// [batch, sequence, pairs]. A pair lies side by side if `interleaved`, and else `pairs` apart.
NodeId RotatePairs(GraphBuilder& b, NodeId x, NodeId cos, NodeId sin, int64_t pairs,
                   bool interleaved);

}  // namespace kiln::onnx
