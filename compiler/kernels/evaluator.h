#pragma once

#include <map>
#include <vector>

#include "compiler/codegen/kernel_builder.h"
#include "compiler/kernels/place.h"
#include "compiler/kernels/slot_access.h"

namespace kiln {

// Fusion is inlining: this writes the code for any node of a fusion at any place, down to the
// fusion's reads and anchors. Each node is computed once per place and scope.
class Evaluator {
 public:
  // `salt` differs between the evaluators of one kernel.
  Evaluator(const Graph& graph, const Fusion& fusion, KernelBuilder& builder, SlotAccess& slots,
            uint64_t salt)
      : graph_(graph), fusion_(fusion), builder_(builder), slots_(slots), salt_(salt) {}

  // Coordinates along axes of extent 1 are ignored, which is how operands broadcast.
  Expr Value(NodeId id, Place place);
  // Gives an anchor the value that its family computed, for the rest of the current scope.
  void Bind(NodeId anchor, Place place, const Expr& value);
  // The value at a place where each of the nodes that it is computed from, among those `given`, has
  // the value given.
  Expr ValueGiven(NodeId id, Place place, std::map<NodeId, Expr> given);

  // The value at coordinates that may lie outside the node, where it is `fill`. The innermost
  // coordinate must be inside.
  Expr ValueOr(NodeId id, Place place, double fill);
  // The scales or zero points of an op::Dequantize at `place`. Neighbours in a block share one
  // load.
  Expr BlockParameter(NodeId parameter, const Node& node, const Place& place);

 private:
  uint64_t Normalise(NodeId id, Place& place) const;
  Expr Compute(NodeId id, const Place& place);
  bool ReadsVectors(NodeId id) const;
  Expr ComputeDequantize(const Node& node, const Place& place);
  Expr ComputeSlice(const Node& node, const Place& place);
  Expr ComputeConcat(NodeId id, const Place& place);
  Expr ComputeGather(const Node& node, const Place& place);
  Expr LookUp(const Node& node, const Place& place);
  Expr ComputeSearch(const Node& node, const Place& place);

  const Graph& graph_;
  const Fusion& fusion_;
  KernelBuilder& builder_;
  SlotAccess& slots_;
  uint64_t salt_;
  std::map<NodeId, Expr> given_;
};

// Where a Transpose finds the element that it has at those coordinates.
Coordinates Untransposed(const Coordinates& at, const Ints& permutation);
// The same element, or vector, in a tensor of another shape.
Place Reshaped(const Place& place, const Shape& from, const Shape& to);

}  // namespace kiln
