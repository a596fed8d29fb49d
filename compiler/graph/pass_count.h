#pragma once

#include <optional>
#include <span>

#include "compiler/graph/loops.h"

namespace kiln {

struct PassCount {
  int64_t passes = 0;
  // Whether the condition still held after the last of them.
  bool is_cut_short = false;
  // What finding that out took, in the steps of graph/limits.h.
  double steps = 0;
};

// Follows the condition of a loop that has begun, for at most `most_passes`. `goes_on` is a bool
// that each pass computes. Unset unless that follows from constants through a few small nodes.
std::optional<PassCount> CountPasses(const Graph& graph, std::span<const CarriedValue> carried,
                                     NodeId goes_on, int64_t most_passes);

}  // namespace kiln
