#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"

namespace kiln {

// softmax(f(queries * keys)) * values, as a graph spells it out. f is any Maps, such as a scale, a
// cap and masks. One kernel can compute it without ever holding a whole row of scores.
struct Attention {
  // The two MatMuls. Their operands are the queries and keys, and the weights and values.
  NodeId scores;
  NodeId result;
  // What the softmax takes, and gives.
  NodeId logits;
  NodeId probabilities;
  // From there to the weights, Selects may put zeros in whole rows, or for those keys whose logits
  // this bool has made minus infinity.
  std::optional<NodeId> is_live;
  // In graph order: `scores` and all that follows from it before `result`, which nothing else
  // reads. Also a Transpose that makes the keys.
  std::vector<NodeId> inner;
};

// In graph order. Leaves out those with few queries for many keys, where a kernel of their own for
// each product has more to do at once. `graph` has its equal nodes merged.
std::vector<Attention> FindAttentions(const Graph& graph);

}  // namespace kiln
