#pragma once

#include "compiler/graph/builder.h"

namespace kiln {

// Scalar floats.
struct SamplingParameters {
  // Above 0.
  NodeId temperature;
  // 0 keeps all.
  NodeId top_k;
  NodeId top_p;
  // From 0 and below 1.
  NodeId draw;
};

// An int [1, 1], drawn from the softmax of the logits [1, N] over the temperature. Only the `top_k`
// largest take part, and of those the fewest that have `top_p` of their weight. Equal logits stay
// or go together. The draw picks among them in the order of their positions.
NodeId SampleToken(GraphBuilder& b, NodeId logits, const SamplingParameters& parameters);

}  // namespace kiln
