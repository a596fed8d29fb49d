#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include "compiler/graph/builder.h"

// For tests of code that builds graphs.
namespace kiln {

using Floats = std::vector<float>;

// A constant that holds 1, 2, 3, ... in row-major order.
inline NodeId Counting(GraphBuilder& b, const Shape& shape) {
  Floats values(ElementCount(shape));
  std::iota(values.begin(), values.end(), 1.0F);
  return b.Floats(values, shape);
}

inline NodeId FloatInput(GraphBuilder& b, Shape shape) {
  return b.Input("x", DataType::kFloat32, std::move(shape));
}

// The elements of a node that folded to a constant.
inline Floats FloatsOf(GraphBuilder& b, NodeId x) { return b.ConstantFloats(x, "the result"); }
inline Ints IntsOf(GraphBuilder& b, NodeId x) { return b.ConstantInts(x, "the result"); }

// The graph with these floats as its outputs.
inline absl::StatusOr<Graph> FinishWith(GraphBuilder& b, const std::vector<NodeId>& outputs) {
  for (const NodeId output : outputs) b.Output("y", DataType::kFloat32, output);
  return std::move(b).Finish();
}

}  // namespace kiln
