#include "compiler/schedule/pricer.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "compiler/codegen/kernel_builder.h"
#include "compiler/partition/images.h"
#include "compiler/partition/node_traits.h"
#include "compiler/schedule/blocks.h"
#include "compiler/schedule/signature.h"

namespace kiln {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// These bound a chain's source, and with it the driver's compile time and the kernel's arguments.
constexpr int kMaxStages = 12;
constexpr size_t kMaxChainSize = 200;

// More would not fit the registers.
constexpr int kMostCellsInGroup = 4096;

// Heights and widths of the last stage's patch.
constexpr std::array<std::array<int64_t, 2>, 14> kPatchSizes = {{{1, 16},
                                                                 {1, 1},
                                                                 {1, 2},
                                                                 {2, 2},
                                                                 {2, 3},
                                                                 {3, 3},
                                                                 {2, 4},
                                                                 {4, 4},
                                                                 {3, 6},
                                                                 {4, 8},
                                                                 {6, 6},
                                                                 {8, 8},
                                                                 {8, 16},
                                                                 {16, 16}}};

// Puts the best of each kind first, so that a short list is a varied one.
template <typename KindOf>
void SortForVariety(std::vector<Candidate>& candidates, KindOf kind_of) {
  // Each better candidate of the same kind makes one look this much slower.
  constexpr double kRepeatPenalty = 1.3;
  std::ranges::stable_sort(candidates, {}, &Candidate::microseconds);
  std::map<decltype(kind_of(Config())), double> penalties;
  std::multimap<double, Candidate> ranked;
  for (Candidate& candidate : candidates) {
    double& penalty = penalties.try_emplace(kind_of(candidate.config), 1.0).first->second;
    ranked.emplace(candidate.microseconds * penalty, std::move(candidate));
    penalty *= kRepeatPenalty;
  }
  candidates.clear();
  for (auto& [rank, candidate] : ranked) candidates.push_back(std::move(candidate));
}

// Only whole float tensors with one writer pass through shared memory.
bool CanChain(const PricingFacts& facts, int position, int last) {
  const Fusion& fusion = *facts.dataflow.order[position];
  const Graph& graph = facts.partition.graph;
  const bool reduces_ints = std::ranges::any_of(
      fusion.anchors, [&](NodeId anchor) { return graph[anchor].type != ValueType::kFloat; });
  if (WritesLanes(fusion.family) || fusion.attention || reduces_ints ||
      fusion.domain.size() > kPatchAxes + 1 || WritesState(facts.partition, fusion)) {
    return false;
  }
  return std::ranges::all_of(fusion.stores, [&](const Store& store) {
    const std::vector<int>& readers = facts.dataflow.uses[store.slot.index].readers;
    // It carries a value over to a loop's next pass.
    if (!readers.empty() && readers.front() < position) return false;
    return readers.empty() || readers.front() > last ||
           (store.path.empty() && graph[store.value].type == ValueType::kFloat);
  });
}

// Whether each group of a chain that spreads can afford to repeat it.
bool IsShortRow(const Fusion& fusion) {
  return HasOneRow(fusion) && (fusion.family == Family::kMap || fusion.family == Family::kRow);
}

// What passes between its stages is bound by none of them.
bool CanBind(const PricingFacts& facts, FusionRange chain) {
  BindingTally tally(facts.partition);
  const Body body = MakeBody(facts, chain);
  for (const Fusion* stage : body.stages) {
    for (const auto& [node, slot] : stage->reads) {
      const std::vector<int>& writers = facts.dataflow.uses[slot.index].writers;
      const bool is_passed =
          !writers.empty() && writers[0] >= chain.first && writers[0] <= chain.last;
      if (!is_passed && !tally.TryToAdd(slot, false)) return false;
    }
    for (const Store& store : stage->stores) {
      if (!body.internal.contains(store.slot) && !tally.TryToAdd(store.slot, true)) return false;
    }
  }
  return true;
}

// Past `last` if that fusion can be no stage at all.
int FindChainStart(const PricingFacts& facts, int last, bool has_own_objects) {
  size_t size = 0;
  uint64_t constant_bytes = 0;
  int position = last;
  for (; position >= 0 && last - position < kMaxStages; --position) {
    const Fusion& fusion = *facts.dataflow.order[position];
    size += fusion.nodes.size() + fusion.reads.size() + fusion.stores.size();
    constant_bytes += facts.workloads[position].constant_bytes;
    if (size > kMaxChainSize || constant_bytes > facts.gpu.limits.buffer_bytes ||
        fusion.section != facts.dataflow.order[last]->section || !CanChain(facts, position, last) ||
        (has_own_objects && !CanBind(facts, {position, last}))) {
      break;
    }
  }
  return position + 1;
}

}  // namespace

PricingFacts::PricingFacts(const Partition& partition, const GpuInfo& gpu)
    : partition(partition), gpu(gpu), traits(TraitsOf(gpu)), dataflow(TraceDataflow(partition)) {
  std::unordered_map<std::string, int> first_with_signature;
  for (const Fusion* fusion : dataflow.order) {
    first_alike.push_back(
        first_with_signature.try_emplace(Signature(partition, {{fusion}}), first_alike.size())
            .first->second);
    workloads.push_back(MeasureWorkload(partition, *fusion, traits));
    footprints.push_back(FindFootprints(partition.graph, *fusion));
  }
  const bool has_own_objects =
      HasCaches(partition.graph) || std::ranges::any_of(partition.slots, &Slot::has_own_object);
  for (int last = 0; last < std::ssize(dataflow.order); ++last) {
    chain_start.push_back(FindChainStart(*this, last, has_own_objects));
  }
}

Body MakeBody(const PricingFacts& facts, FusionRange range) {
  Body body;
  for (int position = range.first; position <= range.last; ++position) {
    body.stages.push_back(facts.dataflow.order[position]);
    for (const Store& store : body.stages.back()->stores) {
      const std::vector<int>& readers = facts.dataflow.uses[store.slot.index].readers;
      if (!readers.empty() && readers.back() > position && readers.back() <= range.last &&
          !facts.partition[store.slot].persists) {
        body.internal.insert(store.slot);
      }
    }
  }
  return body;
}

std::vector<Candidate> Pricer::Candidates(FusionRange range, size_t count) {
  if (range.first == range.last) {
    std::vector<Candidate> candidates = AloneCandidates(range.first);
    if (count == 1) return {std::ranges::min(candidates, {}, &Candidate::microseconds)};
    SortForVariety(candidates, [](const Config& config) {
      const Block block = config.block.value_or(Block());
      return std::tuple(config.tiles, block.unit, block.rows, block.columns);
    });
    candidates.resize(std::min(candidates.size(), count));
    return candidates;
  }

  std::vector<Candidate> candidates = ChainCandidates(range, count > 1);
  SortForVariety(candidates, [](const Config& config) {
    return std::tuple(config.grid, config.threads, config.spreads ? config.tiles.back() : Tile());
  });
  const Body chain = MakeBody(facts_, range);
  std::vector<Candidate> fitting;
  for (Candidate& candidate : candidates) {
    const Config& config = candidate.config;
    const ChainLayout layout = LayOutChain(
        facts_.partition, chain, FindPatches(facts_.partition, chain, config.grid), config);
    if (layout.shared_vectors * kVectorBytes > facts_.gpu.limits.shared_bytes) continue;
    fitting.push_back(std::move(candidate));
    if (fitting.size() == count) break;
  }
  return fitting;
}

bool Pricer::KeepsLoopLimit(const Effort& effort) const {
  const uint32_t limit = facts_.gpu.limits.loop_iterations;
  // The margin is for the loops inside a dialect's helper functions.
  return limit == 0 || effort.loop_iterations <= 0.9 * limit;
}

std::vector<Candidate> Pricer::AloneCandidates(int position) const {
  const Fusion& fusion = *facts_.dataflow.order[position];
  const Workload& work = facts_.workloads[position];
  const GpuTraits& traits = facts_.traits;
  const Geometry geometry = MeasureBox(facts_.partition.graph, fusion, fusion.domain);
  const int fewest_threads = std::min(std::max(traits.warp, 32), traits.group_size);
  std::vector<Candidate> candidates;
  for (const Tile tile : work.tiles) {
    for (int threads = fewest_threads; threads <= traits.group_size; threads *= 2) {
      if (ThreadsFor(tile) > threads) continue;
      const Distribution split = Distribute(fusion.family, geometry, tile, threads);
      const Effort effort = fusion.attention ? QueryEffort(work, tile, threads, traits)
                                             : GroupEffort(work, geometry, tile, split, traits);
      if (split.scratch * kVectorBytes <= facts_.gpu.limits.shared_bytes &&
          KeepsLoopLimit(effort)) {
        candidates.push_back(
            {{.threads = threads, .tiles = {tile}},
             EstimateMicroseconds(effort, {split.groups, threads, split.scratch}, traits)});
      }
      // A larger group would be idle, or short of registers.
      if ((split.groups == 1 && !fusion.attention) ||
          2 * threads * tile.rows * tile.columns > kMostCellsInGroup)
        break;
    }
  }
  for (const BlockLayout& layout : ListBlocks(facts_.partition, fusion, work, facts_.gpu)) {
    const int64_t groups = CountBlocks(facts_.partition.graph, fusion, layout.block);
    candidates.push_back({{.threads = layout.threads, .block = layout.block},
                          EstimateBlockMicroseconds(work, layout, groups, traits)});
  }
  // Emitting this one will name the limit that stands in the way.
  if (candidates.empty()) candidates.push_back({{.threads = fewest_threads, .tiles = {Tile()}}});
  return candidates;
}

Config Pricer::Plainest(FusionRange range, const Config& like) const {
  const Fusion& fusion = *facts_.dataflow.order[range.first];
  if (fusion.attention && fusion.attention->is_by_query) {
    return {.threads = kLeastQueryThreads, .tiles = {facts_.workloads[range.first].tiles[0]}};
  }
  if (fusion.attention) {
    const BlockLayout least =
        ListBlocks(facts_.partition, fusion, facts_.workloads[range.first], facts_.gpu)[0];
    return {.threads = least.threads, .block = least.block};
  }
  return {static_cast<int>(std::bit_floor<unsigned>(like.threads)), like.grid,
          std::vector<Tile>(range.last - range.first + 1), std::nullopt, like.spreads};
}

bool Pricer::Accepts(FusionRange range, const Config& config) const {
  if (config.block) {
    return range.first == range.last &&
           std::ranges::count(AloneCandidates(range.first), config, &Candidate::config) > 0;
  }
  if (std::ssize(config.tiles) != range.last - range.first + 1 || config.threads < 1 ||
      config.threads > facts_.traits.group_size ||
      !std::has_single_bit(static_cast<unsigned>(config.threads))) {
    return false;
  }
  for (int position = range.first; position <= range.last; ++position) {
    const Tile tile = config.tiles[position - range.first];
    if (ThreadsFor(tile) > config.threads ||
        std::ranges::count(facts_.workloads[position].tiles, tile) == 0) {
      return false;
    }
  }
  if (config.spreads) {
    const auto& order = facts_.dataflow.order;
    return order[range.last]->family == Family::kContract && HasOneRow(*order[range.last]) &&
           std::all_of(order.begin() + range.first, order.begin() + range.last,
                       [](const Fusion* fusion) { return IsShortRow(*fusion); });
  }
  return range.first == range.last ||
         std::ranges::count(ChainForms(range.last), config.grid, &ChainForm::grid) > 0;
}

std::vector<Pricer::ChainForm> Pricer::ChainForms(int last) const {
  const Shape& domain = facts_.dataflow.order[last]->domain;
  PatchGrid whole = {1, 1, 1};
  for (int axis = 0; axis < kPatchAxes; ++axis) {
    if (TensorAxis(domain, axis) >= 0) whole[axis] = domain[TensorAxis(domain, axis)];
  }
  std::set<PatchGrid> grids;
  for (const auto [height, width] : kPatchSizes) {
    const PatchGrid grid = {whole[0], DivideUp(whole[1], height), DivideUp(whole[2], width)};
    grids.insert(grid);
  }
  std::vector<ChainForm> forms;
  const int most_threads = facts_.traits.group_size;
  for (const PatchGrid& grid : grids) {
    for (int threads = most_threads; threads >= std::max(most_threads / 4, 1); threads /= 2) {
      forms.push_back({grid, threads});
    }
  }
  const Fusion& fusion = *facts_.dataflow.order[last];
  if (fusion.family == Family::kContract && HasOneRow(fusion) && last > 0 &&
      IsShortRow(*facts_.dataflow.order[last - 1])) {
    for (const Candidate& alone : AloneCandidates(last)) {
      if (alone.config.block || alone.config.tiles[0].on_matrix_cores) continue;
      forms.push_back({{1, 1, 1}, alone.config.threads, 1, alone.config.tiles[0]});
    }
  }
  return forms;
}

const Pricer::StageChoice& Pricer::ChooseTile(int position, const Patch& patch, int threads,
                                              double crowding) {
  uint64_t key =
      MixHash(MixHash(facts_.first_alike[position], threads), std::bit_cast<uint64_t>(crowding));
  for (const PatchAxis& span : patch) key = MixHash(key, span.extent);
  const auto [entry, is_new] = choices_.try_emplace(key);
  if (!is_new) return entry->second;

  const Fusion& fusion = *facts_.dataflow.order[position];
  const Workload& work = facts_.workloads[position];
  const GpuTraits& traits = facts_.traits;
  const Geometry geometry =
      MeasureBox(facts_.partition.graph, fusion, PatchExtents(patch, fusion.domain));
  double least_cycles = kNever;
  for (const Tile tile : work.tiles) {
    if (ThreadsFor(tile) > threads || tile.rows > geometry.run ||
        threads * tile.rows * tile.columns > kMostCellsInGroup) {
      continue;
    }
    const Distribution split = Distribute(fusion.family, geometry, tile, threads);
    // Most of the shared memory is for the stages' results.
    if (split.scratch * kVectorBytes * 3 > facts_.gpu.limits.shared_bytes) continue;
    const Effort effort = StageEffort(work, geometry, tile, split, traits);
    const double cycles = crowding * BusyCycles(effort, traits) + WaitCycles(effort, traits);
    if (cycles >= least_cycles) continue;
    least_cycles = cycles;
    entry->second = {tile, effort, split.scratch};
  }
  return entry->second;
}

// A stage's patch depends only on the stages after it, so chains that end alike grow backwards.
void Pricer::GrowChain(int last, const ChainForm& form, ChainVisitor visit) {
  const auto& [order, uses] = facts_.dataflow;
  LaunchSize size = {form.grid[0] * form.grid[1] * form.grid[2], form.threads};
  StageChoice spread;
  if (form.spread) {
    const Geometry geometry = MeasureBox(facts_.partition.graph, *order[last], order[last]->domain);
    const Distribution split = Distribute(Family::kContract, geometry, *form.spread, form.threads);
    spread = {*form.spread,
              GroupEffort(facts_.workloads[last], geometry, *form.spread, split, facts_.traits),
              split.scratch};
    size.groups = split.groups;
  }
  const auto crowding =
      static_cast<double>(std::bit_floor<uint64_t>(Crowding(size, facts_.traits)));
  // By distance from the last stage.
  std::array<Patch, kMaxStages> patches;
  std::array<int64_t, kMaxStages> shared_vectors = {};
  std::vector<Tile> tiles;
  Effort effort;
  for (int position = last; position >= facts_.chain_start[last]; --position) {
    const Fusion& fusion = *order[position];
    const int back = last - position;
    if (form.spread && back > 0 && !IsShortRow(fusion)) return;
    PatchDemand demand;
    bool is_kept = false;
    for (const Store& store : fusion.stores) {
      const std::vector<int>& readers = uses[store.slot.index].readers;
      is_kept = is_kept || readers.empty() || readers.back() > last;
      for (const int reader : readers) {
        if (reader > last) break;
        demand.Add(patches[last - reader], facts_.footprints[reader].at(store.slot));
      }
    }
    patches[back] = demand.Resolve(facts_.partition.graph, fusion, form.grid, is_kept);
    for (const Store& store : fusion.stores) {
      const std::vector<int>& readers = uses[store.slot.index].readers;
      const auto outside = std::ranges::upper_bound(readers, last);
      if (outside == readers.begin()) continue;
      const int64_t vectors = PatchVectors(facts_.partition[store.slot], patches[back]);
      for (int live = last - outside[-1]; live <= back; ++live) shared_vectors[live] += vectors;
    }
    if (std::ranges::max(shared_vectors) * kVectorBytes > facts_.gpu.limits.shared_bytes) return;

    const StageChoice& choice =
        form.spread && back == 0
            ? spread
            : ChooseTile(position, patches[back], form.threads, crowding * form.patience);
    shared_vectors[back] += choice.scratch;
    size.shared_vectors = std::ranges::max(shared_vectors);
    tiles.push_back(choice.tile);
    effort += choice.effort;
    Effort from_here = effort;
    from_here.memory_accesses -= choice.effort.input_loads;
    if (size.shared_vectors * kVectorBytes > facts_.gpu.limits.shared_bytes ||
        !KeepsLoopLimit(effort) ||
        !visit(position, EstimateMicroseconds(from_here, size, facts_.traits), tiles)) {
      return;
    }
  }
}

std::vector<double> Pricer::PriceChainsTo(int last, absl::FunctionRef<double(int)> ceiling) {
  std::vector<double> prices;
  if (facts_.chain_start[last] >= last) return prices;
  for (const ChainForm& form : ChainForms(last)) {
    GrowChain(last, form, [&](int first, double microseconds, const std::vector<Tile>& tiles) {
      if (prices.size() < tiles.size()) prices.push_back(kNever);
      prices[last - first] = std::min(prices[last - first], microseconds);
      return microseconds < ceiling(first);
    });
  }
  return prices;
}

std::vector<Candidate> Pricer::ChainCandidates(FusionRange range, bool is_thorough) {
  std::vector<Candidate> candidates;
  for (ChainForm form : ChainForms(range.last)) {
    std::set<std::vector<Tile>> seen;
    for (const double patience : {1.0, 4.0, 0.25}) {
      form.patience = patience;
      GrowChain(range.last, form, [&](int first, double time, const std::vector<Tile>& tiles) {
        if (first == range.first && seen.insert(tiles).second) {
          // A variant never displaces the favourite, which is found without the variants.
          const double floor = seen.size() > 1 ? candidates.back().microseconds : 0;
          candidates.push_back({{form.threads,
                                 form.grid,
                                 {tiles.rbegin(), tiles.rend()},
                                 std::nullopt,
                                 form.spread.has_value()},
                                std::max(time, floor)});
        }
        return first > range.first;
      });
      if (!is_thorough || seen.empty()) break;
    }
  }
  return candidates;
}

}  // namespace kiln
