#include "compiler/kernels/body.h"

#include <algorithm>

#include "compiler/codegen/dialect.h"
#include "compiler/graph/index.h"
#include "compiler/kernels/block_layout.h"
#include "compiler/kernels/geometry.h"
#include "compiler/partition/arena_planner.h"

namespace kiln {

std::vector<Patch> FindPatches(const Partition& partition, const Body& chain,
                               const PatchGrid& grid) {
  std::vector<Patch> patches(chain.stages.size());
  std::vector<std::map<SlotId, Footprint>> footprints(chain.stages.size());
  for (auto stage = std::ssize(chain.stages) - 1; stage >= 0; --stage) {
    const Fusion& fusion = *chain.stages[stage];
    PatchDemand demand;
    bool is_kept = false;
    for (const Store& store : fusion.stores) {
      is_kept = is_kept || !chain.internal.contains(store.slot);
      for (size_t reader = stage + 1; reader < chain.stages.size(); ++reader) {
        const auto read = footprints[reader].find(store.slot);
        if (read != footprints[reader].end()) demand.Add(patches[reader], read->second);
      }
    }
    patches[stage] = demand.Resolve(partition.graph, fusion, grid, is_kept);
    footprints[stage] = FindFootprints(partition.graph, fusion);
  }
  return patches;
}

int64_t PatchVectors(const Slot& slot, const Patch& patch) {
  return DivideUp(ElementCount(PatchExtents(patch, slot.extents)),
                  slot.extents.empty() || slot.extents.back() == 1 ? 1 : kLanes);
}

ChainLayout LayOutChain(const Partition& partition, const Body& chain, std::vector<Patch> patches,
                        const Config& config) {
  const int stages = static_cast<int>(chain.stages.size());
  std::vector<Lifetime> lifetimes;
  for (int stage = 0; stage < stages; ++stage) {
    const Fusion& fusion = *chain.stages[stage];
    const Geometry geometry =
        MeasureBox(partition.graph, fusion, PatchExtents(patches[stage], fusion.domain));
    const Distribution work =
        Distribute(fusion.family, geometry, config.tiles[stage], config.threads);
    lifetimes.push_back({work.scratch, stage, stage});
  }
  std::vector<SlotId> passed_on;
  for (int stage = 0; stage < stages; ++stage) {
    for (const Store& store : chain.stages[stage]->stores) {
      int last = stages - 1;
      const auto is_read = [&](const auto& read) { return read.second == store.slot; };
      while (last > stage && std::ranges::none_of(chain.stages[last]->reads, is_read)) --last;
      if (last == stage) continue;
      lifetimes.push_back({PatchVectors(partition[store.slot], patches[stage]), stage, last});
      passed_on.push_back(store.slot);
    }
  }

  const ArenaLayout arena = PlanArena(lifetimes);
  ChainLayout layout = {.patches = std::move(patches),
                        .scratch_offsets = {arena.offsets.begin(), arena.offsets.begin() + stages},
                        .shared_vectors = arena.size};
  for (size_t i = 0; i < passed_on.size(); ++i) {
    layout.slot_offsets[passed_on[i]] = arena.offsets[stages + i];
  }
  return layout;
}

int64_t CountGroups(const Partition& partition, const Body& body, const Config& config) {
  if (config.block) return CountBlocks(partition.graph, *body.stages[0], *config.block);
  if (body.is_chain() && !config.spreads) return config.grid[0] * config.grid[1] * config.grid[2];
  const Fusion& fusion = *body.stages.back();
  const Geometry geometry = MeasureBox(partition.graph, fusion, fusion.domain);
  return Distribute(fusion.family, geometry, config.tiles.back(), config.threads).groups;
}

}  // namespace kiln
