#pragma once

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln {

// An equivalent graph in the form that partitions best. Every node of the result is needed by an
// output or a state, or is an input, and none of those but inputs and outputs is empty.
absl::StatusOr<Graph> Simplify(const Graph& graph);

}  // namespace kiln
