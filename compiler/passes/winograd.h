#pragma once

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln {

// What a device takes for each.
struct WinogradPrices {
  double multiply_add_us = 0;
  double byte_us = 0;
  double launch_us = 0;
};

// Computes 3x3 convolutions by Winograd's F(2x2, 3x3) where that saves time: 16 products for each
// four outputs in the place of 36, between two transforms that only add. Rounding errors about
// double, and an infinite input may give NaN. `graph` comes from Simplify.
absl::StatusOr<Graph> ApplyWinograd(Graph graph, const WinogradPrices& prices);

}  // namespace kiln
