#pragma once

#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/import/import.h"

// A plan with bounded inputs also holds the model for a few smaller bounds, so that a run's cost
// follows its live size. These buckets share the weights and the arena.
namespace kiln {

// The requests for the buckets of an entry point that was imported as `graph`, the largest first.
std::vector<EntryPointRequest> ListBuckets(const EntryPointRequest& request, const Graph& graph);

// Whether a caller cannot tell the bucket from the whole, at the sizes that it holds.
bool CanStandIn(const Graph& bucket, const Graph& whole);

}  // namespace kiln
