#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln {

// A graph of `steps` random steps, each a primitive or a piece of a real network. With fewer steps
// a seed gives the start of the same graph. Its floats stay near 1 and it does not magnify errors.
// Odd seeds give image networks.
absl::StatusOr<Graph> RandomGraph(uint64_t seed, int steps);

// Applies `check` to a random graph. An error gives the seed, and lists the shortest start of the
// graph that fails.
absl::Status CheckRandomGraph(uint64_t seed, int steps,
                              const std::function<absl::Status(const Graph&)>& check);

struct Seeds {
  uint64_t first = 0;
  uint64_t last = 0;
};

// The seeds in the environment's KILN_SEEDS, such as "7" or "100-199", or else `usual`.
absl::StatusOr<Seeds> ChosenSeeds(Seeds usual);

}  // namespace kiln
