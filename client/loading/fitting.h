#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "plan_format/device/gpu_info.h"
#include "plan_format/plan/load_errors.h"

namespace kiln {

// Calls `load`, which gets a plan for a GpuInfo and loads it, and returns its StatusOr. A kernel
// may build with a smaller group limit than its device has. Then the plan is sought again, for a
// device with that limit.
template <typename Load>
auto LoadWithinGroupLimit(GpuInfo gpu, Load load) {
  // Every GPU runs groups of this size, so a plan that keeps it was refused for another reason.
  constexpr uint32_t kSmallestLimit = 4;
  for (;;) {
    auto loaded = load(gpu);
    const std::optional<uint32_t> limit = GroupLimitOf(loaded.status());
    if (!limit) return loaded;
    gpu.limits.group_size = std::bit_floor(std::min(*limit, gpu.limits.group_size - 1));
    if (gpu.limits.group_size < kSmallestLimit) return loaded;
  }
}

}  // namespace kiln
