#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kiln {

// Memory that is in use from step `first` to step `last`, both included.
struct Lifetime {
  int64_t size = 0;
  int first = 0;
  int last = 0;
};

struct ArenaLayout {
  // One for each lifetime; each is 0 or a sum of sizes, so it is as aligned as they are.
  std::vector<int64_t> offsets;
  int64_t size = 0;
};

// Gives no two lifetimes that share a step the same memory. The largest are placed first, each as
// low as it fits.
ArenaLayout PlanArena(std::span<const Lifetime> lifetimes);

}  // namespace kiln
