#include "compiler/memory/arena_planner.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace kiln {
namespace {

// Placed lifetimes are filed under the stretches of this many steps that they touch, so that
// finding neighbours in time does not get slower as the plan gets longer.
constexpr int kStretch = 64;

}  // namespace

ArenaLayout PlanArena(std::span<const Lifetime> lifetimes) {
  ArenaLayout layout = {.offsets = std::vector<int64_t>(lifetimes.size())};
  if (lifetimes.empty()) return layout;
  std::vector<int> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-lifetimes[i].size, i); });

  const int last_step = std::ranges::max(lifetimes, {}, &Lifetime::last).last;
  std::vector<std::vector<int>> placed(last_step / kStretch + 1);
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int i : order) {
    const auto [size, first, last] = lifetimes[i];
    taken.clear();
    for (int stretch = first / kStretch; stretch <= last / kStretch; ++stretch) {
      for (const int other : placed[stretch]) {
        if (lifetimes[other].last < first || lifetimes[other].first > last) continue;
        taken.emplace_back(layout.offsets[other], layout.offsets[other] + lifetimes[other].size);
      }
      placed[stretch].push_back(i);
    }
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + size <= begin) break;
      offset = std::max(offset, end);
    }
    layout.offsets[i] = offset;
    layout.size = std::max(layout.size, offset + size);
  }
  return layout;
}

}  // namespace kiln
