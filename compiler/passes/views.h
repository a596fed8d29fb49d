#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph/builder.h"

// The algebra of views.
namespace kiln {

// 0, 1, ..., rank - 1.
Ints AllAxes(size_t rank);
// result[i] = values[permutation[i]].
Ints Permute(const Ints& values, const Ints& permutation);
Ints Invert(const Ints& permutation);

// Axes before and after a reshape that hold the same elements.
struct AxisGroup {
  Ints from, to;
};
// The smallest such groups, in order, for shapes that are not empty. Extents of 1 are left out.
std::vector<AxisGroup> GroupAxes(const Shape& from, const Shape& to);

// As the builder's views, but joined with a view of the same kind that `x` may be.
NodeId JoinedReshape(GraphBuilder& b, NodeId x, const Shape& shape);
NodeId JoinedTranspose(GraphBuilder& b, NodeId x, const Ints& permutation);
NodeId JoinedSlice(GraphBuilder& b, NodeId x, const op::Slice& slice, const Shape& shape);

}  // namespace kiln
