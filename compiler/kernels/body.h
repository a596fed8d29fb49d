#pragma once

#include <map>
#include <set>
#include <vector>

#include "compiler/kernels/config.h"
#include "compiler/kernels/patch.h"
#include "compiler/partition/partition.h"

namespace kiln {

// What a work group runs, and the unit of tuning: one fusion, or a chain of them. The stages of a
// chain run in turn on one patch, and pass their results on through shared memory.
struct Body {
  std::vector<const Fusion*> stages;
  // The slots that only its own stages use. They never reach device memory.
  std::set<SlotId> internal;

  bool is_chain() const { return stages.size() > 1; }
};

// Where a chain's stages work and keep their results. Sizes and offsets count vectors.
struct ChainLayout {
  // By stage.
  std::vector<Patch> patches;
  std::vector<int64_t> scratch_offsets;
  std::map<SlotId, int64_t> slot_offsets;
  int64_t shared_vectors = 0;
};

// By stage.
std::vector<Patch> FindPatches(const Partition& partition, const Body& chain,
                               const PatchGrid& grid);

ChainLayout LayOutChain(const Partition& partition, const Body& chain, std::vector<Patch> patches,
                        const Config& config);

// The vectors that a patch of a slot takes in shared memory.
int64_t PatchVectors(const Slot& slot, const Patch& patch);

int64_t CountGroups(const Partition& partition, const Body& body, const Config& config);

}  // namespace kiln
