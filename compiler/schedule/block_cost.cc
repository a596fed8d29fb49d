// A step takes the longest of its arithmetic, its loads and its reads of shared memory, if other
// groups fill its waits. The figures are fitted to some 2,400 kernels on NVIDIA's Hopper.
#include <algorithm>
#include <cmath>

#include "compiler/schedule/blocks.h"

namespace kiln {
namespace {

constexpr double kSharedBytesPerCycle = 70;
// With fewer threads a group cannot keep a unit busy alone.
constexpr double kFillingThreads = 128;

double MultiplyAddsPerCycle(const MatrixInstruction& instruction, const GpuTraits& traits) {
  if (instruction.unit == MatrixUnit::kPlain) return 0.9 * traits.multiply_adds_per_cycle;
  // Three products at half the rate, and splitting their factors.
  if (instruction.factors == Factors::kFloats) return traits.matrix_multiply_adds_per_cycle / 32.0;
  const double share = instruction.unit == MatrixUnit::kWarpGroup ? 1.2 : 0.4;
  return share * traits.matrix_multiply_adds_per_cycle *
         (instruction.factors == Factors::kBytes ? 2 : 1);
}

// For one chunk.
double InstructionsToLoad(const StreamedPanel& stream) {
  if (stream.is_unpacked) return 45;
  if (stream.is_stored) return stream.is_copied ? 5 : 35;
  return (stream.is_gathered ? 21 : 9) * ElementsInChunk(stream.operand.factors);
}

// In cycles of a compute unit.
struct StepCost {
  double arithmetic = 0;
  double loads = 0;
  double shared_reads = 0;
  double instructions = 0;

  double Busy() const {
    return std::sqrt(arithmetic * arithmetic + loads * loads + shared_reads * shared_reads +
                     instructions * instructions);
  }
};

StepCost MeasureStep(const Workload& work, const BlockLayout& layout, const GpuTraits& traits) {
  constexpr double kTapInstructions = 5;
  const Block& block = layout.block;
  const auto& [first, second] = layout.streams;
  const bool attends = work.family == Family::kAttention;
  const bool is_plain = block.unit == MatrixUnit::kPlain;
  const double chunks = first.panel.chunks + (attends ? second.panel.chunks : 0);
  const double cells = block.rows * block.columns;
  const double read_bytes =
      chunks * kVectorBytes * (block.rows * block.across + block.columns * layout.teams_down());
  StepCost cost = {.arithmetic = cells * chunks * ElementsInChunk(layout.instruction.factors) /
                                 MultiplyAddsPerCycle(layout.instruction, traits),
                   // Neighbouring threads read the same vector.
                   .shared_reads = read_bytes / kSharedBytesPerCycle * (is_plain ? 0.42 : 1),
                   .instructions = attends ? cells * (is_plain ? 60 : 17) : 0};
  for (const StreamedPanel& stream : layout.streams) {
    const Panel& panel = stream.panel;
    const double count = panel.rows * panel.chunks;
    const bool has_whole_lines = (panel.is_swizzled ? panel.pitch : panel.chunks) % 8 == 0;
    cost.loads += count * kVectorBytes / (stream.is_unpacked ? 3 : 1) *
                  (has_whole_lines ? 0.73 : 1.3) / traits.bytes_per_cycle;
    cost.instructions += count * (InstructionsToLoad(stream) +
                                  (&stream == &first && work.taps > 1 ? kTapInstructions : 0));
  }
  cost.instructions /= traits.multiply_adds_per_cycle;
  return cost;
}

// From one step's start to the next, in a group that has a unit to itself.
double LoneStepCycles(const StepCost& step, const BlockLayout& layout, const GpuTraits& traits) {
  const double thinness = kFillingThreads / layout.threads;
  const bool drains = layout.block.unit == MatrixUnit::kWarpGroup && layout.lag == 0;
  const double working = step.Busy() * std::max(thinness, 1.0) +
                         0.15 * step.instructions * thinness + traits.barrier_cycles / 3 +
                         (drains ? step.arithmetic / 4 : 0);
  const double loading = 1.6 * traits.round_trip_cycles +
                         (layout.lead > 0 ? std::max(step.loads, step.instructions) : step.Busy());
  return std::max(working, loading / std::max(layout.lead, 1));
}

int64_t ResidentGroups(const BlockLayout& layout, const GpuTraits& traits) {
  const int64_t shared_bytes =
      std::max<int64_t>(layout.instruction.shared_bytes, traits.resident_shared_bytes * 5 / 8);
  const int threads =
      traits.registers > 0 ? traits.registers / layout.registers() : traits.resident_threads;
  return std::max<int64_t>(std::min<int64_t>(shared_bytes / (layout.shared_vectors * kVectorBytes),
                                             threads / layout.threads),
                           1);
}

}  // namespace

double EstimateBlockMicroseconds(const Workload& work, const BlockLayout& layout, int64_t groups,
                                 const GpuTraits& traits) {
  constexpr double kStartCycles = 230;
  const StepCost step = MeasureStep(work, layout, traits);
  const double cells = layout.results.chunks * layout.block.rows;
  const double tail =
      cells * ((work.tail.arithmetic + 4 * work.tail.loads + 18) / traits.multiply_adds_per_cycle +
               14 / traits.bytes_per_cycle);
  const auto steps = static_cast<double>(layout.steps);
  const int64_t per_unit = DivideUp(groups, traits.units);
  const double busy = static_cast<double>(per_unit) * (steps * step.Busy() + tail);
  const double waiting = static_cast<double>(DivideUp(per_unit, ResidentGroups(layout, traits))) *
                         (kStartCycles + steps * LoneStepCycles(step, layout, traits) +
                          tail * (1 + kFillingThreads / layout.threads / 2));
  // Whichever is clearly longer counts, and a little more if they are close.
  const double cycles =
      std::sqrt(std::sqrt(busy * busy * busy * busy + waiting * waiting * waiting * waiting));
  // The estimates for tiles, with which these compete, are this much too high for large products.
  const double handicap = layout.instruction.factors == Factors::kFloats ? 1.6 : 1.1;
  return handicap * cycles / (traits.gigahertz * 1000);
}

}  // namespace kiln
