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
  // Ints without an axis of keys that never fall from one query to the next, and the bool that
  // gives all keys from there on a logit of minus infinity.
  struct End {
    NodeId count, is_before;
  };
  std::optional<End> end;
  // Whether a work group takes one query, and not a block of them.
  bool is_by_query = false;
  // The Selects for whole rows, but for those that test for NaN.
  std::vector<NodeId> row_masks;
  // In graph order: `scores` and all that follows from it before `result`, which nothing else
  // reads. Also a Transpose that makes the keys.
  std::vector<NodeId> inner;
};

// In graph order. Leaves out those with few queries for very many keys that all count, where a
// kernel of their own for each product has more to do at once. `graph` has its equal nodes merged.
std::vector<Attention> FindAttentions(const Graph& graph);

}  // namespace kiln
