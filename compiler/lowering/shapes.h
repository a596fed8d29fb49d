#pragma once

#include <span>
#include <string>

#include "compiler/graph/builder.h"
#include "compiler/lowering/movement.h"

// Operators that take a shape, or amounts, which may be known only when running. With constants and
// a static operand they are those of movement.h.
namespace kiln {

Size ProductOf(GraphBuilder& b, std::span<const Size> sizes);

// The elements of a tensor that is a shape. Those that are not constants must have a bound, and a
// negative one fails the run.
Sizes ReadShape(GraphBuilder& b, NodeId shape, const std::string& what);

// How many elements a range has, in the arithmetic of the three scalars' type. It is negative only
// if it is a constant. If nothing else limits it, it fails the run past b.GuessBound().
Size CountSteps(GraphBuilder& b, NodeId start, NodeId limit, NodeId step);

// A position that counts from the end if it is negative, brought into [low, high].
Size ResolvePosition(GraphBuilder& b, const Size& position, const Size& extent, const Size& low,
                     const Size& high);

NodeId FilledLike(GraphBuilder& b, NodeId x, double value, ValueType type);

// One size may be -1.
NodeId ReshapeToSizes(GraphBuilder& b, NodeId x, Sizes sizes);
NodeId BroadcastToSizes(GraphBuilder& b, NodeId x, Sizes sizes);
NodeId TileBySizes(GraphBuilder& b, NodeId x, const Sizes& repeats);
// `fill` is a single value, for PadMode::kConstant.
NodeId PadBySizes(GraphBuilder& b, NodeId x, const Sizes& before, const Sizes& after, PadMode mode,
                  NodeId fill);

}  // namespace kiln
