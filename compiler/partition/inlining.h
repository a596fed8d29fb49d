#pragma once

#include <vector>

#include "compiler/graph/graph.h"

// What it costs to compute a node inside its readers, and how much they can bear. A cheap
// arithmetic step costs 1.
namespace kiln {

inline constexpr int kLoadCost = 4;

// The cost of one element of a Map or view, without its operands.
int OwnCost(const Graph& graph, const Node& node);

struct Readers {
  int count = 0;
  // The last of them.
  NodeId last;
  // The highest cost at which the node is still computed in place. It is lowest where a reader
  // needs each element many times.
  int allowance = 0;
};

// By node. An output or a state counts as a reader, but not as `last`.
std::vector<Readers> FindReaders(const Graph& graph);

}  // namespace kiln
