#pragma once

#include "compiler/graph/builder.h"

// 64-bit integers written in 32-bit ones, which is all that OpenGL ES has.
namespace kiln {

// Two int nodes of one shape. The low word's bits count as unsigned.
struct Pair {
  NodeId low, high;
};

class LongArithmetic {
 public:
  explicit LongArithmetic(GraphBuilder& b) : b_(b) {}

  // From an int or a bool, and from a float.
  Pair Extend(NodeId x);
  Pair Truncate(NodeId x);
  // From and to the Words of a port.
  Pair FromWords(NodeId low, NodeId high);
  NodeId HighOfWords(Pair x);

  // An op on one or two longs that gives a long. It ignores `y` if it takes one.
  Pair Apply(ScalarOp op, Pair x, Pair y);
  // An op on longs that gives another type.
  NodeId Convert(ScalarOp op, Pair x, Pair y);
  Pair Select(NodeId condition, Pair yes, Pair no);

  // What a Reduce or a Scan of `terms` values computes. `node` is that of another graph.
  Pair Combine(const Node& node, Pair x, int64_t terms);

 private:
  NodeId Sign(NodeId word);
  NodeId UnsignedLess(NodeId x, NodeId y);
  NodeId UnsignedShift(NodeId word, NodeId count);
  NodeId Less(Pair x, Pair y);
  NodeId IsZero(Pair x);
  Pair Constant(int64_t value);
  Pair Sum(Pair x, Pair y);
  Pair Difference(Pair x, Pair y);
  Pair Product(Pair x, Pair y);
  Pair Quotient(Pair x, Pair y);
  Pair Shift(ScalarOp op, Pair x, NodeId count);
  Pair Extreme(const Node& node, ScalarOp op, Pair x);
  Pair Total(const Node& node, Pair x, int64_t terms);
  Pair RunningProduct(Pair x, int axis);

  GraphBuilder& b_;
};

}  // namespace kiln
