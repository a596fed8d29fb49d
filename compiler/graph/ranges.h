#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace kiln {

// Bounds on the elements of an integer or bool node, ends included.
struct ValueRange {
  double low = -0x1p63;
  double high = 0x1p63;

  bool IsWithin(double least, double most) const { return low >= least && high <= most; }
  bool FitsInt() const { return IsWithin(-0x1p31, 0x1p31 - 1); }
};

// By node, for any inputs. What it gives for a float or a double means nothing.
std::vector<ValueRange> FindValueRanges(const Graph& graph);
// Adds those of the nodes that the graph has gained.
void ExtendValueRanges(const Graph& graph, std::vector<ValueRange>& ranges);

// Of a Map of integers, before it wraps. `x` is the first operand and `y` the last.
ValueRange RangeOfMap(ScalarOp op, ValueRange x, ValueRange y);

}  // namespace kiln
