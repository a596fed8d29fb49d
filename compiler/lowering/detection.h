#pragma once

#include <optional>

#include "compiler/graph/builder.h"

// Boxes, as four floats along the last axis, and non-maximum suppression.
namespace kiln {

// From any two opposite corners to the low and the high one.
NodeId OrderCorners(GraphBuilder& b, NodeId boxes);
// From centres and sizes, each a pair along the last axis.
NodeId CornersAround(GraphBuilder& b, NodeId centres, NodeId sizes);

// See op::Suppress.
struct Suppression {
  // [images, N, 4] and [images, classes, N]. N may be bounded.
  NodeId boxes;
  NodeId scores;
  // Bools that broadcast to the scores.
  NodeId is_candidate;
  NodeId threshold;
  std::optional<NodeId> decay;
  int64_t most_picks = 0;
};

// Ints [images, classes, most_picks], which end in -1 where there are fewer.
NodeId PickBoxes(GraphBuilder& b, const Suppression& suppression);

// The score that each box of [K, 4] had when it was picked, after the decay by those before it.
NodeId DecayedScores(GraphBuilder& b, NodeId boxes, NodeId scores, NodeId decay);

}  // namespace kiln
