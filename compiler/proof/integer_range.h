#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph/graph.h"

namespace kiln {

// Whole numbers from `least` to `most`, which are not negative, and with `has_signs` their
// negatives.
struct IntegerRange {
  int64_t least = 0;
  int64_t most = 0;
  bool has_signs = false;
};

// Tells from the uses of an integer tensor which values exercise them: every row of a table that it
// indexes, 0 and 1 for a mask, both sides of a comparison, and large ones for arithmetic. The graph
// need not accept them all.
class IntegerRanges {
 public:
  // The graph must outlive it.
  explicit IntegerRanges(const Graph& graph);

  // Within `type`, and within 32 bits.
  IntegerRange Of(NodeId id, DataType type) const;

 private:
  struct Uses;
  // Notes what `user` does with the value that reaches it as `operand`. Returns whether its result
  // is still about that value.
  bool NoteUse(const Node& user, NodeId operand, Uses& uses) const;
  bool NoteMap(const Node& user, ScalarOp op, NodeId operand, Uses& uses) const;

  const Graph& graph_;
  // By node.
  std::vector<std::vector<NodeId>> users_;
};

}  // namespace kiln
