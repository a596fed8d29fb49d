#pragma once

#include "compiler/graph/builder.h"

namespace kiln {

// The ints 0 to count - 1 along `axis` of a tensor whose other extents are 1.
NodeId Iota(GraphBuilder& b, const Size& count, int64_t axis = 0, int rank = 1);

}  // namespace kiln
