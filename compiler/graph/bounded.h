#pragma once

#include <vector>

#include "compiler/graph/builder.h"

// What GraphBuilder's functions of the same names do with a bounded operand. Each computes the
// primitive at the bounds, keeps dead elements out of live results, and gives those their sizes.
namespace kiln::bounded {

NodeId Map(GraphBuilder& b, ScalarOp op, std::vector<NodeId> operands);
NodeId Reshape(GraphBuilder& b, NodeId x, Shape shape);
NodeId Transpose(GraphBuilder& b, NodeId x, const Ints& permutation);
NodeId Slice(GraphBuilder& b, NodeId x, const op::Slice& slice, const Shape& shape);
NodeId Concat(GraphBuilder& b, std::vector<NodeId> parts, int64_t axis);
NodeId Gather(GraphBuilder& b, NodeId data, NodeId indices, int64_t axis);
NodeId Conv(GraphBuilder& b, NodeId x, NodeId weights, const Window& window, int64_t groups);
NodeId MatMul(GraphBuilder& b, NodeId left, NodeId right);
NodeId Reduce(GraphBuilder& b, ScalarOp op, NodeId x, const Ints& axes);
NodeId Pool(GraphBuilder& b, ScalarOp op, NodeId x, const Window& window);

}  // namespace kiln::bounded
