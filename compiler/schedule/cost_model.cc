#include "compiler/schedule/cost_model.h"

#include <algorithm>
#include <cmath>

#include "compiler/codegen/ptx.h"
#include "compiler/partition/bytes.h"
#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

constexpr double kLineBytes = 128;
// Finding a tile's places, and whether a tap is inside the image.
constexpr double kPlaceInstructions = 20;
constexpr double kBoundsInstructions = 8;

double Real(int64_t count) { return static_cast<double>(count); }

// What each thread does. `cache_accesses` is for its whole warp and `bytes` for its whole group.
using ThreadEffort = Effort;

double CoalescedAccesses(const GpuTraits& traits, double bytes_per_thread) {
  return std::max(traits.warp * bytes_per_thread / kLineBytes, 1.0);
}

void AddInline(const InlineCode& code, double times, const GpuTraits& traits,
               ThreadEffort& effort) {
  effort.instructions += times * code.Instructions();
  effort.cache_accesses += times * code.loads * CoalescedAccesses(traits, kVectorBytes);
}

void AddResults(const Workload& work, double cells, const GpuTraits& traits, ThreadEffort& effort) {
  AddInline({work.tail.loads + 1, work.tail.arithmetic + kPlaceInstructions}, cells, traits,
            effort);
  effort.round_trips += 1;
  effort.memory_accesses += cells * (work.tail.loads + 1);
}

ThreadEffort WindowEffort(const Workload& work, Tile tile, const GpuTraits& traits) {
  const int64_t width = work.width <= kWidestUnrolledWindow ? work.width : 1;
  const int64_t steps = work.taps / width * work.depth;
  const double inputs = Real(steps * (width + (tile.rows - 1) * std::min(work.stride, width)));
  const double taps = Real(steps * width);
  ThreadEffort effort = {
      .instructions = taps * kLanes * (tile.rows + (work.weight_bytes == 2 ? 1 : 0)) +
                      inputs * kBoundsInstructions,
      .cache_accesses =
          work.weight_bytes == 0 ? 0 : taps * CoalescedAccesses(traits, kLanes * work.weight_bytes),
      .input_loads = inputs * work.prologue.loads,
      .weight_loads = work.weight_bytes == 0 ? 0 : taps,
      .round_trips = Real(DivideUp(steps, UnrolledSteps(traits, width + tile.rows))),
      .loop_iterations = Real(steps + 1)};
  AddInline(work.prologue, inputs * (work.gathers_lanes ? kLanes : 1), traits, effort);
  return effort;
}

ThreadEffort ContractEffort(const Workload& work, const Geometry& geometry, Tile tile,
                            int64_t per_group, const GpuTraits& traits) {
  const int64_t steps_per_tap = DivideUp(DivideUp(work.depth, kLanes), tile.split);
  const double steps = Real(work.taps * steps_per_tap);
  const double input = work.prologue.Instructions() +
                       (work.taps > 1 ? kBoundsInstructions / Real(steps_per_tap) + kLanes : 0);
  const double weights = kLanes * (kOneLoad.Instructions() + (work.weight_bytes == 2 ? kLanes : 0));

  // A warp spans so many columns and rows of tiles, and parts of the split.
  const double warp = traits.warp;
  const double items = std::min(Real(per_group), warp);
  const double across = std::min(Real(DivideUp(geometry.vectors, tile.columns)), items);
  const double parts = std::min(warp / items, Real(tile.split));
  const double row_lines = std::min(Real(work.depth) * 4 * tile.rows / kLineBytes, 1.0);
  const double input_accesses =
      std::max(items / across * std::max(row_lines, parts * kVectorBytes / kLineBytes), 1.0);
  const double weight_accesses =
      parts * std::max(across * kLanes * work.weight_bytes / kLineBytes, 1.0);

  const int64_t unrolled = UnrolledSteps(traits, tile.rows + kLanes * tile.columns);
  return {.instructions = steps * (tile.rows * (input + tile.columns * kLanes * kLanes) +
                                   tile.columns * weights),
          .cache_accesses = steps * (tile.rows * work.prologue.loads * input_accesses +
                                     tile.columns * kLanes * weight_accesses),
          .input_loads = steps * tile.rows * work.prologue.loads,
          .weight_loads = steps * tile.columns * kLanes,
          .round_trips = Real(DivideUp(work.taps * steps_per_tap, unrolled)),
          .loop_iterations = Real(work.taps * (steps_per_tap + 2) + 1)};
}

ThreadEffort NibbleEffort(const Workload& work, Tile tile, int64_t per_group,
                          const GpuTraits& traits) {
  constexpr double kCodes = kNibblesInWord * kLanes;
  const int64_t words = DivideUp(work.depth / kNibblesInWord, tile.split);
  const double inputs = 2 * tile.rows * work.prologue.loads;
  const double items = std::min<double>(Real(per_group), traits.warp);
  const double lines = std::min<double>(traits.warp / items, tile.split) *
                       std::max(items * kVectorBytes / kLineBytes, 1.0);
  return {.instructions = Real(words) * (2 * tile.rows * work.prologue.Instructions() +
                                         tile.columns * (kCodes * (2.3 + tile.rows))),
          .cache_accesses = Real(words) * (inputs + 1.5 * tile.columns * lines),
          .input_loads = Real(words) * inputs,
          .weight_loads = Real(words) * 1.5 * tile.columns,
          .round_trips = Real(DivideUp(words, UnrolledWords(traits, tile))),
          .loop_iterations = Real(2 * words + 1)};
}

ThreadEffort MatrixEffort(const Workload& work, Tile tile, const GpuTraits& traits) {
  // The issue slots that one product takes, and that rounding and packing a vector does.
  constexpr double kProductInstructions = 8;
  constexpr double kPackInstructions = 6;
  const int64_t steps =
      work.taps * DivideUp(work.depth, int64_t{kLanes} * kQuadMembers * tile.split);
  const double input = work.prologue.Instructions() + kPackInstructions +
                       (work.taps > 1 ? kBoundsInstructions + kLanes : 0);
  const double weight_loads = 2.0 * tile.columns;
  return {
      .instructions = Real(steps) * (tile.rows * (input + tile.columns * kProductInstructions) +
                                     weight_loads * (kOneLoad.Instructions() + kPackInstructions)),
      .cache_accesses =
          Real(steps) * (tile.rows * work.prologue.loads * kQuads + weight_loads * kQuadMembers),
      .round_trips = Real(DivideUp(steps, UnrolledSteps(traits, tile.rows + 2 * tile.columns))),
      .loop_iterations = Real(steps + 1)};
}

ThreadEffort RowEffort(const Workload& work, const Geometry& geometry, Tile tile,
                       const GpuTraits& traits) {
  const int64_t steps = DivideUp(geometry.run, tile.split);
  const int passes = work.reductions + 1;
  ThreadEffort effort = {
      .round_trips = Real(passes * DivideUp(steps, UnrolledSteps(traits, kLanes))),
      .loop_iterations = Real(passes * (steps + 1) + tile.split)};
  AddInline({work.prologue.loads, work.prologue.arithmetic + kPlaceInstructions},
            Real(passes * steps), traits, effort);
  if (work.family == Family::kScan) AddInline({1, kLanes}, tile.split - 1, traits, effort);
  if (work.family == Family::kSuppress) effort.loop_iterations += 3.0 * passes;
  for (int left = tile.split; left > 1; left /= 8) {
    effort.barriers += work.reductions;
    AddInline({1, kLanes}, work.reductions * std::min(left, 8) * 0.5, traits, effort);
  }
  return effort;
}

// The bytes that `items` neighbouring items fetch and write, each counted once.
double Bytes(const Workload& work, const Geometry& geometry, Tile tile, double items) {
  if (WorksOnRows(work.family)) {
    return items * Real(geometry.run) * work.prologue.loads * kVectorBytes;
  }
  const double across =
      std::min(Real(CountTiles(geometry, tile)[1]), items / (tile.on_matrix_cores ? kQuads : 1));
  const double positions = items / across * tile.rows;
  const double channels = across * tile.columns * kLanes;
  const double inputs = work.family == Family::kContract ? Real(work.depth) : channels;
  const double window_rows = Real(work.taps / work.width * work.stride);
  return channels * Real(work.taps * work.depth) * work.weight_bytes +
         positions * 4 * (inputs * window_rows * work.prologue.loads + channels);
}

// The effort of one round, of `items` items.
Effort RoundEffort(const Workload& work, const Geometry& geometry, Tile tile, int64_t items,
                   const GpuTraits& traits) {
  const int cells = tile.rows * tile.columns;
  ThreadEffort effort;
  if (work.family == Family::kWindow) effort = WindowEffort(work, tile, traits);
  if (work.has_nibbles) {
    effort = NibbleEffort(work, tile, items, traits);
  } else if (work.family == Family::kContract) {
    effort = tile.on_matrix_cores ? MatrixEffort(work, tile, traits)
                                  : ContractEffort(work, geometry, tile, items, traits);
  }
  if (WorksOnRows(work.family)) {
    effort = RowEffort(work, geometry, tile, traits);
  }

  ThreadEffort results;
  int64_t result_threads = items;
  if (work.family == Family::kContract && SumsInTree(geometry, tile)) {
    AddInline({1, kLanes}, cells * std::log2(tile.split), traits, effort);
    AddResults(work, cells, traits, results);
    results.barriers = cells * (tile.split > 64 ? 3 : 2);
  } else if (work.family == Family::kContract && tile.split > 1) {
    const int64_t rounds = DivideUp(cells, tile.split);
    result_threads = items * std::min(cells, tile.split);
    AddInline({1, kPlaceInstructions}, cells, traits, effort);
    AddInline({1, kLanes}, Real(rounds * tile.split), traits, results);
    AddResults(work, Real(rounds), traits, results);
    effort.memory_accesses += 2 * cells;
    results.barriers = 1;
    results.loop_iterations = Real(rounds * (tile.split + 2) + 1);
  } else {
    AddResults(work, cells, traits, results);
  }

  for (auto [part, threads] :
       {std::pair(&effort, items * tile.split), {&results, result_threads}}) {
    const double warps = Real(DivideUp(threads, traits.warp));
    part->serial_instructions = part->instructions;
    part->instructions *= warps;
    part->cache_accesses *= warps;
    for (double* each : {&part->input_loads, &part->weight_loads, &part->memory_accesses})
      *each *= warps * traits.warp;
  }
  return effort += results;
}

}  // namespace

Effort& Effort::operator+=(const Effort& other) {
  instructions += other.instructions;
  cache_accesses += other.cache_accesses;
  bytes += other.bytes;
  input_loads += other.input_loads;
  weight_loads += other.weight_loads;
  memory_accesses += other.memory_accesses;
  serial_instructions += other.serial_instructions;
  round_trips += other.round_trips;
  barriers += other.barriers;
  loop_iterations += other.loop_iterations;
  return *this;
}

Effort QueryEffort(const Workload& work, Tile tile, int threads, const GpuTraits& traits) {
  const double steps = Real(DivideUp(work.depth, int64_t{threads} / tile.split * kLanes));
  const bool shuffles = tile.split <= traits.subgroup_size;
  const double loads = 2 * kLanes * tile.columns;
  const double summing = shuffles ? 2 * kLanes * std::log2(tile.split) : 6.0 * tile.split;
  const double serial = steps * (100 + 20 * loads + summing) + 100 * (1 + tile.columns);
  const double warps = Real(DivideUp(threads, traits.warp));
  return {.instructions = serial * warps,
          .cache_accesses = steps * loads * warps * 2,
          .bytes = steps * loads * threads * kVectorBytes / 2,
          .input_loads = steps * loads * threads,
          .memory_accesses = shuffles ? 0 : steps * tile.split * threads,
          .serial_instructions = serial,
          .round_trips = 2 + steps * std::ceil(loads / traits.loads_in_flight),
          .barriers = 2 + (shuffles ? 0 : 2 * steps),
          .loop_iterations = 4 * steps + 32};
}

Effort GroupEffort(const Workload& work, const Geometry& geometry, Tile tile,
                   const Distribution& distribution, const GpuTraits& traits) {
  Effort effort = RoundEffort(work, geometry, tile, distribution.items_per_group, traits);
  effort.bytes = Bytes(work, geometry, tile, Real(distribution.items_per_group));
  return effort;
}

Effort StageEffort(const Workload& work, const Geometry& geometry, Tile tile,
                   const Distribution& distribution, const GpuTraits& traits) {
  const Effort round = RoundEffort(work, geometry, tile, distribution.items_per_group, traits);
  const double rounds = Real(distribution.groups);
  const double full_rounds = Real(distribution.items) / Real(distribution.items_per_group);
  return {.instructions = round.instructions * full_rounds,
          .cache_accesses = round.cache_accesses * full_rounds,
          .bytes = Bytes(work, geometry, tile, Real(distribution.items)),
          .input_loads = round.input_loads * full_rounds,
          .weight_loads = round.weight_loads * full_rounds,
          .memory_accesses = (round.memory_accesses + round.input_loads) * full_rounds,
          .serial_instructions = round.serial_instructions * rounds,
          .round_trips = round.round_trips * rounds,
          .barriers = tile.split > 1 ? (round.barriers + 1) * rounds : 1,
          .loop_iterations = (round.loop_iterations + 2) * rounds};
}

double BusyCycles(const Effort& effort, const GpuTraits& traits) {
  const double issuing = effort.instructions * traits.warp / traits.multiply_adds_per_cycle +
                         effort.cache_accesses * 0.5;
  return std::max({issuing, (effort.input_loads + effort.weight_loads) * traits.load_cycles,
                   effort.memory_accesses * traits.memory_cycles}) +
         effort.bytes / traits.bytes_per_cycle;
}

double WaitCycles(const Effort& effort, const GpuTraits& traits) {
  return effort.serial_instructions * 2 + effort.round_trips * traits.round_trip_cycles +
         effort.barriers * traits.barrier_cycles;
}

int64_t Crowding(const LaunchSize& size, const GpuTraits& traits) {
  constexpr int64_t kMostResidentGroups = 16;
  const int64_t by_memory = traits.resident_shared_bytes / (size.shared_vectors * kVectorBytes + 1);
  const int64_t by_threads = traits.resident_threads / size.threads;
  return std::clamp<int64_t>(std::min({DivideUp(size.groups, traits.units), by_memory, by_threads}),
                             1, kMostResidentGroups);
}

double EstimateMicroseconds(const Effort& effort, const LaunchSize& size, const GpuTraits& traits) {
  const int64_t per_unit = DivideUp(size.groups, traits.units);
  const int64_t waves = DivideUp(per_unit, Crowding(size, traits));
  const double cycles =
      Real(per_unit) * BusyCycles(effort, traits) + Real(waves) * WaitCycles(effort, traits);
  return cycles / (traits.gigahertz * 1000);
}

}  // namespace kiln
