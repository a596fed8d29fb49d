#pragma once

#include <cstdint>

#include "compiler/graph/builder.h"

// A graph has no control flow. Loops are unrolled, and a branch that depends on data is a select.
namespace kiln {

inline constexpr int64_t kMaxPasses = 4096;

// Fails if a loop's passes are too many, and returns whether the builder is free of errors.
bool CheckPasses(GraphBuilder& b, int64_t passes);

// One of two branches' results, which must have one shape.
NodeId SelectBranch(GraphBuilder& b, NodeId condition, NodeId if_true, NodeId if_false);
NodeId FailForUnlikeBranches(GraphBuilder& b);

}  // namespace kiln
