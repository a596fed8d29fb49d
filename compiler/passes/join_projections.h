#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/passes/attention.h"

// Makes one product of several that have one input and constant weights.
namespace kiln {

// The three that give such an attention its queries, keys and values.
absl::StatusOr<Graph> JoinProjections(Graph graph, const std::vector<Attention>& attentions);

// All that can be. That depends on no extent but the weights', so the entry points of a language
// model keep the same weights.
absl::StatusOr<Graph> JoinAllProjections(Graph graph);

}  // namespace kiln
