#pragma once

#include <vector>

#include "compiler/partition/partition.h"

namespace kiln {

// By node: whether an f16 plan must not round it to halves. `may_round` marks the nodes that it
// otherwise would. Rules on the graph's form cover any inputs, and a run on seeded inputs finds
// what they miss.
std::vector<bool> FindFloatValues(const Partition& partition, const std::vector<bool>& may_round);

}  // namespace kiln
