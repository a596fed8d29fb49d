#pragma once

#include <vector>

#include "compiler/partition/partition.h"

// The cost of Maps and views that are computed inside their readers. The partitioner decides by it
// what is inlined, and the scheduler builds the time of whole kernels on it.
namespace kiln {

// What is inlined for each vector.
struct InlineCode {
  double loads = 0;
  double arithmetic = 0;

  // With those that find each load's address.
  constexpr double Instructions() const { return arithmetic + 2 * loads; }
  // In instructions, where the GPU is not known and so every cache access counts alike.
  constexpr double Cost() const { return Instructions() + 14 * loads; }
};

inline constexpr InlineCode kOneLoad = {.loads = 1};

// Of a node without its operands.
InlineCode OwnCode(const Graph& graph, const Node& node);
// From `results` down to the fusion's reads and anchors.
InlineCode MeasureInline(const Graph& graph, const Fusion& fusion, std::vector<NodeId> results);

struct Readers {
  int count = 0;
  // The last of them.
  NodeId last;
  // The highest Cost at which the node is still computed in place. It is lowest where a reader
  // needs each element many times.
  double allowance = 0;
};

// By node. An output or a state counts as a reader, but not as `last`.
std::vector<Readers> FindReaders(const Graph& graph);

}  // namespace kiln
