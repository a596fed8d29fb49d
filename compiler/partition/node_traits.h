#pragma once

#include "compiler/partition/partition.h"

// Facts about single nodes on which the partitioner and the kernels must agree.
namespace kiln {

// Kernels handle four neighbours along the innermost axis at once, if that axis has several.
inline bool HasVectors(const Shape& shape) { return !shape.empty() && shape.back() > 1; }

// A constant of one element is written into the kernel's source.
inline bool IsLiteral(const Node& node) {
  return node.Is<op::Constant>() && ElementCount(node.shape) == 1;
}

// A Gather from a constant list, which works element by element as a Map does.
inline bool LooksUpElements(const Graph& graph, const Node& node) {
  return node.Is<op::Gather>() && graph[node.operands[0]].Is<op::Constant>() &&
         graph[node.operands[0]].rank() == 1;
}

// Whether each vector of the operand is one vector of the view.
bool KeepsVectors(const Graph& graph, ViewStep step);

// Where an operand starts along the axis of a Concat.
int64_t ConcatOffset(const Graph& graph, ViewStep step);

// Whether a Conv reads only the input position under each output position.
bool IsPointwise(const op::Conv& conv);

// Whether a team of threads takes each row, where in the others a thread takes a tile.
inline bool WorksOnRows(Family family) {
  return family == Family::kRow || family == Family::kScan || family == Family::kSuppress;
}

// Whether it may write single lanes of vectors. Such a fusion is no stage of a chain either.
inline bool WritesLanes(Family family) {
  return family == Family::kScan || family == Family::kSuppress;
}

// What a contraction or an attention multiplies: inputs and weights, or queries, keys and values.
// Nothing for another fusion.
std::vector<NodeId> FactorsOf(const Graph& graph, const Fusion& fusion);

// The queries and keys that the smallest kernel of an attention holds at once, and its threads.
inline constexpr int kLeastAttentionBlock = 16;
inline constexpr int kLeastAttentionThreads = 64;
// Those of one that goes by query, each of which holds up to four vectors of a head.
inline constexpr int kLeastQueryThreads = 32;
// Those that some kernel computes within the limits. One that has an end goes by query if no block
// fits.
std::vector<Attention> FindFittingAttentions(const Graph& graph, const GpuLimits& limits);

// By node: the views and maps between a cache and the product that it is the right factor of.
// Storing one would cost the cache's capacity in every run.
std::vector<bool> FindViewsOfCaches(const Graph& graph);

// The family of the kernel that a node anchors, or kMap if it can be computed in place.
Family FamilyOf(const Graph& graph, const Node& node);

}  // namespace kiln
