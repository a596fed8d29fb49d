#include "executor/gl/dispatches.h"

#include <map>
#include <set>
#include <span>
#include <utility>

#include "executor/runtime/backend.h"
#include "executor/runtime/barriers.h"

namespace kiln::gl {
namespace {

Binding::Kind KindOf(StorageType type, bool is_written) {
  using enum Binding::Kind;
  if (type == StorageType::kBuffer) return kBlock;
  if (type == StorageType::kExternalTexture) return kExternal;
  return is_written ? kImage : kSampler;
}

std::vector<Binding> BindingsOf(const Plan& plan, const GPUOperation& operation) {
  std::vector<Binding> bindings;
  BindingCounts counts;
  for (const uint32_t buffer : operation.buffers) {
    const bool is_written = Writes(operation, buffer);
    const StorageType type = plan.buffers[buffer].type;
    bindings.push_back({KindOf(type, is_written), counts.Add(type, is_written), buffer});
  }
  return bindings;
}

// The buffer at each kind and number of binding point.
using Bound = std::map<std::pair<Binding::Kind, uint32_t>, uint32_t>;

// Records the bindings in `bound`, and returns which of them change it. An external texture always
// does, since binding it also sets a uniform of the kernel.
std::vector<uint32_t> Rebind(const std::vector<Binding>& bindings, Bound& bound) {
  std::vector<uint32_t> changed;
  for (uint32_t i = 0; i < bindings.size(); ++i) {
    const auto [kind, point, buffer, uniform] = bindings[i];
    const auto [entry, is_new] = bound.try_emplace({kind, point}, buffer);
    if (std::exchange(entry->second, buffer) != buffer || is_new ||
        kind == Binding::Kind::kExternal)
      changed.push_back(i);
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
  Bound bound;
  const std::vector<bool> barriers = FindBarriers(operations);
  for (size_t i = 0; i < operations.size(); ++i) {
    const GPUOperation& operation = operations[i];
    const std::vector<Binding> bindings = BindingsOf(plan, operation);
    dispatches.push_back({.kernel = operation.kernel,
                          .bindings = bindings,
                          .scalars = operation.scalars,
                          .grid = operation.grid,
                          .needs_barrier = barriers[i],
                          .changes_program = i == 0 || operations[i - 1].kernel != operation.kernel,
                          .changed_bindings = Rebind(bindings, bound),
                          .changes_scalars = scalars_of_kernel[operation.kernel].size() > 1,
                          .then_flush = FlushesAfter(plan, i)});
  }
  return dispatches;
}

}  // namespace kiln::gl
