#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/graph/graph.h"

// Reads the value of an op::Constant in any of its forms, or of an op::Dequantize. Only what is
// asked for is unpacked or computed, and anew by each call. Tensors are typed as in op::Constant.
namespace kiln {

// The node's value as an op::Constant, which needs no graph. A node with operands becomes a
// Recipe, and must be one that a Recipe can stand for.
Node AsConstant(const Graph& graph, const Node& node);

// The rest take an op::Constant. These three take one whose elements have 32 bits or fewer.

// The selected codes, each in an element of a kUint32 tensor. Ints in memory are their own codes.
Tensor ReadCodes(const Node& constant, const Selection& selection);
Tensor ReadNumbers(const Node& constant, const Selection& selection);
// The numbers at these row-major positions, of which there is at least one.
Tensor ReadPositions(const Node& constant, const Ints& positions);

Tensor ReadWhole(const Node& constant);

// Whether `holds` is true of every part, where the parts together have all the elements in some
// order. It stops at the first of which it is not, and that is soon if the first elements decide.
bool AllParts(const Node& constant, absl::FunctionRef<bool(const Tensor&)> holds);
// Whether there are elements, and all their words of 32 bits are equal.
bool IsUniform(const Node& constant);
// Of floats.
float LargestMagnitude(const Node& constant);

}  // namespace kiln
