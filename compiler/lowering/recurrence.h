#pragma once

#include <functional>
#include <vector>

#include "compiler/graph/builder.h"

// What loops are written in, and the steps of recurrent layers. Errors are left in the builder.
namespace kiln {

// A loop of at most so many passes, or a layer of so many steps, is written out.
inline constexpr int64_t kFewPasses = 8;

// As Take, for an int scalar that lies inside the axis and need not be known when compiling.
// It may be dead.
NodeId TakeAt(GraphBuilder& b, NodeId x, int64_t axis, NodeId position);

// Whether `row` has the shape of `x`, but for a first extent of 1.
bool IsRowOf(const GraphBuilder& b, NodeId row, NodeId x);
// `x`, with such a row at the one integer `position`. A loop that sets each row in turn this way
// costs only a row for each pass.
NodeId ReplaceRow(GraphBuilder& b, NodeId x, NodeId position, NodeId row);

// The live length of a sequence's time axis. No other axis may be bounded.
Size StepsOf(GraphBuilder& b, NodeId sequence, int64_t axis);

// One direction of a layer.
struct Sweep {
  std::vector<NodeId> states;
  // Advances the states, and returns the output for `time`, an int scalar.
  std::function<NodeId(NodeId time, std::vector<NodeId>& states)> step;
  bool is_backward = false;
};

// Takes the sweeps side by side through `steps` times, and leaves each with its last states.
// Returns each one's outputs, with time along `axis`. The nodes do not grow in number with `steps`.
// If that is bounded, all steps up to the bound are taken, and the dead ones change no state.
std::vector<NodeId> RunSweeps(GraphBuilder& b, std::vector<Sweep>& sweeps, const Size& steps,
                              int64_t axis);

}  // namespace kiln
