#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph/builder.h"

// The algebra of views.
namespace kiln {

// result[i] = values[permutation[i]].
Ints Permute(const Ints& values, const Ints& permutation);
Ints Invert(const Ints& permutation);

// As the builder's views, but joined with a view of the same kind that `x` may be.
NodeId JoinedReshape(GraphBuilder& b, NodeId x, const Shape& shape);
NodeId JoinedTranspose(GraphBuilder& b, NodeId x, const Ints& permutation);
NodeId JoinedSlice(GraphBuilder& b, NodeId x, const op::Slice& slice, const Shape& shape);

}  // namespace kiln
