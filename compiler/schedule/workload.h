#pragma once

#include <cstdint>
#include <vector>

#include "compiler/kernels/config.h"
#include "compiler/partition/inline_code.h"
#include "compiler/target/gpu_traits.h"

namespace kiln {

// What the cost model knows of a fusion. None of it depends on the box that is computed.
struct Workload {
  Family family = Family::kMap;
  // The window, and its extent and stride along the last spatial axis.
  int64_t taps = 1;
  int64_t width = 1;
  int64_t stride = 1;
  // The input channels that one output sums over, or the keys that an attention is priced for.
  int64_t depth = 1;
  // Of one weight; 0 if there are none.
  int weight_bytes = 0;
  bool has_ints = false;
  bool has_nibbles = false;
  // Whether a Window gathers its input lane by lane.
  bool gathers_lanes = false;
  // Of a row: its anchors, or the rounds of a suppression.
  int reductions = 0;
  // Before the anchor, or an attention's softmax, and after it.
  InlineCode prologue, tail;
  // Every legal tile, the plainest first. Some may want more threads than a group has. An
  // attention has none unless it goes by query.
  std::vector<Tile> tiles;
  uint64_t flops = 0;
  // The room that its constants take in the one buffer that a launch has for them.
  int64_t constant_bytes = 0;
};

Workload MeasureWorkload(const Partition& partition, const Fusion& fusion, const GpuTraits& traits);

}  // namespace kiln
