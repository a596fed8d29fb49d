#include "executor/gl/dispatches.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "executor/backend.h"

namespace kiln::gl {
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

// Records `buffers` in `bound`, and returns the binding points that this changes.
std::vector<uint32_t> Rebind(const std::vector<uint32_t>& buffers, std::vector<uint32_t>& bound) {
  constexpr uint32_t kUnknown = UINT32_MAX;
  bound.resize(std::max(bound.size(), buffers.size()), kUnknown);
  std::vector<uint32_t> changed;
  for (uint32_t point = 0; point < buffers.size(); ++point) {
    if (bound[point] != buffers[point]) changed.push_back(point);
    bound[point] = buffers[point];
  }
  return changed;
}

}  // namespace

std::vector<Dispatch> ScheduleDispatches(const Plan& plan) {
  const std::span<const GPUOperation> operations = plan.operations;
  std::map<uint32_t, std::set<std::vector<int32_t>>> scalars_of_kernel;
  for (const GPUOperation& operation : operations) {
    scalars_of_kernel[operation.kernel].insert(operation.scalars);
  }

  std::vector<Dispatch> dispatches;
  std::vector<uint32_t> bound;
  size_t first_running = 0;
  for (size_t i = 0; i < operations.size(); ++i) {
    const GPUOperation& operation = operations[i];
    const bool needs_barrier = NeedsBarrier(operations.first(i).subspan(first_running), operation);
    if (needs_barrier) first_running = i;
    dispatches.push_back({.kernel = operation.kernel,
                          .buffers = operation.buffers,
                          .scalars = operation.scalars,
                          .grid = operation.grid,
                          .needs_barrier = needs_barrier,
                          .changes_program = i == 0 || operations[i - 1].kernel != operation.kernel,
                          .changed_bindings = Rebind(operation.buffers, bound),
                          .changes_scalars = scalars_of_kernel[operation.kernel].size() > 1,
                          .then_flush = FlushesAfter(plan, i)});
  }
  return dispatches;
}

}  // namespace kiln::gl
