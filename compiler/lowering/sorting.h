#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph/builder.h"

// Putting elements in order, and picking those that pass a test.
namespace kiln {

enum class SortDirection : uint8_t { kAscending, kDescending };

// Ints: along the last axis, the positions of the first `count` elements in sorted order. Equal
// elements keep their order, and NaN is above every number.
NodeId SortOrder(GraphBuilder& b, NodeId x, const Size& count,
                 SortDirection direction = SortDirection::kAscending);

struct Ranked {
  NodeId values;
  NodeId positions;
};
// The first `k` along an axis. More than it has is an error.
Ranked TopK(GraphBuilder& b, NodeId x, int64_t axis, const Size& k, SortDirection direction);

// An int vector, bounded unless `x` is a constant: where the elements that are not zero lie, in
// row-major order. Each is a position in the flattened b.AtBounds(x).
NodeId NonZeroPositions(GraphBuilder& b, NodeId x);
// Their coordinates, as [count, rank].
NodeId NonZeroCoordinates(GraphBuilder& b, NodeId x);

// Int vectors.
struct UniqueRows {
  // For each distinct row, where it first occurs and how often.
  NodeId firsts;
  NodeId counts;
  // For each row, which of those it is.
  NodeId inverse;
};
// Of a static matrix. They come in ascending order if `sorts`, and else as they first occur.
UniqueRows FindUniqueRows(GraphBuilder& b, NodeId rows, bool sorts);

}  // namespace kiln
