#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/passes/io_formats.h"

namespace kiln {

// What storing one node as halves does in a run on seeded inputs.
struct HalfEffect {
  // Of the node's elements.
  float largest_size = 0;
  // The sum, over the float outputs, of the squared relative L2 error that it adds. The errors of
  // several nodes add up.
  double squared_error = 0;
};

// By node, from one run on the CPU and the outputs' gradients. Nothing if that would take more than
// a few seconds or hundreds of megabytes.
std::optional<std::vector<HalfEffect>> MeasureHalfEffects(const Graph& graph,
                                                          const PortForms& ports);

}  // namespace kiln
