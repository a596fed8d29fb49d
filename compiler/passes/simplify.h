#pragma once

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln {

inline constexpr int kWidestConcat = 16;

// An equivalent graph in the form that partitions best. Every node of the result is needed by an
// output or a state, or is an input, and none of those but inputs and outputs is empty. No
// concatenation has more than kWidestConcat parts. Moving the graph in saves copying it.
absl::StatusOr<Graph> Simplify(Graph graph);

}  // namespace kiln
