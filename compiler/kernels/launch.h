#pragma once

#include <array>
#include <span>
#include <vector>

#include "compiler/kernels/body.h"

namespace kiln {

struct ConfiguredBody {
  const Body* body = nullptr;
  Config config;
};

// A kernel and how to call it.
struct Launch {
  Kernel kernel;
  // One for each scalar argument.
  std::vector<SlotId> slots;
  std::vector<bool> is_written;
  // For each object that it binds, the position of a slot that lies in it.
  std::vector<int> bindings;
  BindingCounts binding_counts;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  uint32_t threads = 1;
};

// One kernel for independent bodies. Each gets a range of the work groups, and all get as many
// threads as the one that wants most.
Launch EmitLaunch(const Partition& partition, std::span<const ConfiguredBody> bodies,
                  const GpuInfo& gpu);

bool FitsLimits(const Launch& launch, const GpuInfo& gpu);

}  // namespace kiln
