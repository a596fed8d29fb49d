#include <algorithm>
#include <cmath>

#include "compiler/schedule/blocks.h"

namespace kiln {

double EstimateBlockMicroseconds(const Workload& work, const BlockLayout& layout, int64_t groups,
                                 const GpuTraits& traits) {
  const Block& block = layout.block;
  const Factors factors = layout.instruction.factors;
  const bool attends = work.family == Family::kAttention;
  const double in_chunk = ElementsInChunk(factors);
  const double depth =
      attends ? in_chunk * (layout.streams[0].panel.chunks + layout.streams[1].panel.chunks)
              : block.depth;
  double rate =
      traits.matrix_multiply_adds_per_cycle * (block.unit == MatrixUnit::kWarpGroup ? 0.9 : 0.5);
  if (factors == Factors::kBytes) rate *= 2;
  if (factors == Factors::kFloats) rate /= 7;
  if (block.unit == MatrixUnit::kPlain) rate = traits.multiply_adds_per_cycle * 0.75;
  const double arithmetic = depth * block.rows * block.columns / rate;
  double loaded = 0, issue = 0;
  bool waits = false;
  for (const StreamedPanel& stream : layout.streams) {
    const double chunks = stream.panel.rows * stream.panel.chunks;
    loaded += chunks * 16;
    issue += chunks * (stream.is_stored ? 6 : 6 * in_chunk) / 128;
    waits |= !stream.is_copied;
  }
  if (attends) issue += block.rows * block.columns * 9.0 / 128;
  const double reads = depth / in_chunk * 16 *
                       (block.rows * block.across + block.columns * layout.teams_down()) /
                       (block.unit == MatrixUnit::kPlain ? 8 : 1);
  const double busy = std::max({arithmetic, (reads + loaded) / 128, loaded / 52}) + issue * 0.5;
  const double cells = layout.results.chunks * block.rows;
  const double tail = cells * (work.tail.Instructions() + 16) / 128 + cells * 8 / 52;
  const int64_t per_unit = DivideUp(groups, traits.units);
  const int64_t resident =
      std::clamp<int64_t>(std::min(layout.instruction.shared_bytes / (layout.shared_vectors * 16),
                                   int64_t{65536} / layout.threads / layout.registers()),
                          1, per_unit);
  const double steps = layout.steps;
  const double lone =
      std::max(busy + issue * 0.5 + 100, waits ? 900.0 : 700.0 / std::max(layout.lead, 1)) *
      std::max(1.0, 128.0 / layout.threads);
  const double cycles = std::max(per_unit * (steps * busy + tail) + 1500,
                                 DivideUp(per_unit, resident) * (1500 + steps * lone + tail +
                                                                 cells / layout.threads / 8 * 600));
  return cycles / (traits.gigahertz * 1000);
}

}  // namespace kiln
