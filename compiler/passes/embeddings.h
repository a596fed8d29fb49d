#pragma once

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln {

// Looks the tokens of the first input up in the columns of their tables, and not in the rows. A
// table then has the bytes of an output layer that is tied to it, and a plan stores those once.
absl::StatusOr<Graph> TransposeEmbeddings(Graph graph);

}  // namespace kiln
