#pragma once

#include <vector>

#include "compiler/partition/partition.h"

namespace kiln {

// The fusions in an order in which they can run, and where in that order each slot is used.
struct Dataflow {
  struct Use {
    // Positions in `order`, ascending.
    std::vector<int> writers, readers;
  };

  // A fusion follows its producer as closely as it can, so that neighbours can be chained.
  std::vector<const Fusion*> order;
  // By slot.
  std::vector<Use> uses;
};

Dataflow TraceDataflow(const Partition& partition);

// Such a fusion runs after all others.
bool WritesState(const Partition& partition, const Fusion& fusion);

}  // namespace kiln
