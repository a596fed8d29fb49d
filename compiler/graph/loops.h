#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/graph/graph.h"

// The loops of a graph. A node lies in a loop exactly if it depends on the loop's op::Pass other
// than through its op::LoopEnd. So what is the same in every pass lies outside, and a pass that
// knows nothing of loops cannot put a node on the wrong side.
namespace kiln {

// Whether the node is one of the primitives that make up a loop.
inline bool IsLoopPrimitive(const Node& node) {
  return node.Is<op::Pass, op::Carried, op::LoopEnd, op::Final, op::Collected>();
}

// `current` starts as its first operand, and takes the value of `next` after each pass.
struct CarriedValue {
  NodeId current;
  NodeId next;
};

struct GraphLoop {
  // The most, if it has a condition.
  int64_t passes = 1;
  // The first is the op::Pass.
  std::vector<CarriedValue> carried;
  // One of those.
  std::optional<NodeId> condition;
  // What else a pass computes, in order. An op::LoopEnd stands for the whole of an inner loop.
  std::vector<NodeId> body;
  // Its op::Collected nodes.
  std::vector<NodeId> collected;
};

class LoopNest {
 public:
  explicit LoopNest(const Graph& graph);

  // The nodes outside all loops, as GraphLoop::body has those inside one.
  const std::vector<NodeId>& outside() const { return outside_; }
  const GraphLoop& EndedBy(const Node& end) const { return loops_.at(end.operands[0]); }
  bool IsInside(NodeId id) const { return pass_of_[id.index] != NodeId(); }
  // The most times that one run computes the node.
  double Repeats(NodeId id) const { return IsInside(id) ? repeats_.at(pass_of_[id.index]) : 1; }

 private:
  std::vector<NodeId> outside_;
  // By node: the op::Pass of the innermost loop that it lies in, if any.
  std::vector<NodeId> pass_of_;
  // Both by op::Pass.
  std::map<NodeId, GraphLoop> loops_;
  std::map<NodeId, double> repeats_;
};

// Whether data decides how many passes some loop makes.
bool HasConditionalLoop(const Graph& graph);

// By node: whether a loop computes it, reads it or carries it.
std::vector<bool> FindLoopValues(const Graph& graph);

// By node, typed as in op::Constant.
using NodeValues = std::vector<std::shared_ptr<const Tensor>>;

// Follows a run of the graph on the CPU. It gives the primitives of loops their values, and calls
// `evaluate` each time that another node needs one. FindLoopValues must stay in `values`.
void FollowRun(const Graph& graph, NodeValues& values, absl::FunctionRef<void(NodeId)> evaluate);

}  // namespace kiln
