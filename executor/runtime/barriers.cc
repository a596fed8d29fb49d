#include "executor/runtime/barriers.h"

#include <algorithm>

namespace kiln {
namespace {

// Bounds the search for conflicts. So rare a barrier costs nothing.
constexpr size_t kMostOperationsWithoutBarrier = 256;

bool Overlap(const Region& a, const Region& b) {
  return a.buffer == b.buffer &&
         std::max(a.offset, b.offset) < std::min(a.offset + a.size, b.offset + b.size);
}

bool AnyOverlap(const std::vector<Region>& some, const std::vector<Region>& others) {
  return std::ranges::find_first_of(some, others, Overlap) != some.end();
}

bool NeedsBarrier(std::span<const GPUOperation> running, const GPUOperation& next) {
  return running.size() >= kMostOperationsWithoutBarrier ||
         std::ranges::any_of(running, [&](const GPUOperation& earlier) {
           return AnyOverlap(earlier.writes, next.reads) ||
                  AnyOverlap(earlier.writes, next.writes) || AnyOverlap(earlier.reads, next.writes);
         });
}

}  // namespace

std::vector<bool> FindBarriers(std::span<const GPUOperation> operations) {
  std::vector<bool> barriers(operations.size());
  size_t first_running = 0;
  for (size_t i = 0; i < operations.size(); ++i) {
    barriers[i] = NeedsBarrier(operations.first(i).subspan(first_running), operations[i]);
    if (barriers[i]) first_running = i;
  }
  return barriers;
}

}  // namespace kiln
