#pragma once

#include <vector>

#include "compiler/kernels/block_layout.h"
#include "compiler/schedule/workload.h"

namespace kiln {

// The blocks that are worth trying for a fusion and keep the device's limits. An attention has at
// least one, of which the first is the plainest.
std::vector<BlockLayout> ListBlocks(const Partition& partition, const Fusion& fusion,
                                    const Workload& work, const GpuInfo& gpu);

// For a launch of so many groups, without the launch itself.
double EstimateBlockMicroseconds(const Workload& work, const BlockLayout& layout, int64_t groups,
                                 const GpuTraits& traits);

}  // namespace kiln
