#include "executor/vk/dispatches.h"

#include <algorithm>
#include <map>
#include <utility>

#include "executor/runtime/barriers.h"

namespace kiln::vk {
namespace {

// The scalars in the largest alignment that a device may ask of a uniform block.
constexpr size_t kUniformAlignment = 256 / sizeof(int32_t);

// The validation layers cannot tell which part of a binding a kernel reads, and an app that uses
// them would hear of hazards that are none. So a binding that is only read counts as read whole.
std::vector<GPUOperation> AsLayersSeeThem(const Plan& plan) {
  std::vector<GPUOperation> seen;
  for (const GPUOperation& operation : plan.operations) {
    seen.push_back({.reads = operation.reads, .writes = operation.writes});
    for (const uint32_t buffer : operation.buffers) {
      if (!Writes(operation, buffer) || std::ranges::count(operation.buffers, buffer) > 1) {
        seen.back().reads.push_back({buffer, 0, plan.buffers[buffer].size});
      }
    }
  }
  return seen;
}

}  // namespace

Schedule ScheduleDispatches(const Plan& plan) {
  Schedule schedule = {.takes_objects = TakesGpuObjects(plan)};
  const std::vector<bool> barriers = FindBarriers(AsLayersSeeThem(plan));
  // By the buffers, and which of them are images that are written.
  std::map<std::vector<std::pair<uint32_t, bool>>, uint32_t> shared_sets;
  for (size_t i = 0; i < plan.operations.size(); ++i) {
    const GPUOperation& operation = plan.operations[i];
    Dispatch dispatch = {.kernel = operation.kernel,
                         .set = static_cast<uint32_t>(schedule.sets.size()),
                         .grid = operation.grid,
                         .needs_barrier = barriers[i]};
    SetContents set = {operation.kernel, operation.buffers};
    if (operation.scalars.size() > kMostPushedScalars) {
      std::vector<int32_t>& uniforms = schedule.uniforms;
      set.uniform_offset = uniforms.size() * sizeof(int32_t);
      uniforms.insert(uniforms.end(), operation.scalars.begin(), operation.scalars.end());
      uniforms.resize((uniforms.size() + kUniformAlignment - 1) / kUniformAlignment *
                      kUniformAlignment);
      set.uniform_size = uniforms.size() * sizeof(int32_t) - set.uniform_offset;
    } else {
      std::vector<std::pair<uint32_t, bool>> uses;
      uses.reserve(operation.buffers.size());
      for (const uint32_t buffer : operation.buffers) {
        uses.emplace_back(buffer, plan.buffers[buffer].is_image() && Writes(operation, buffer));
      }
      dispatch.set = shared_sets.try_emplace(std::move(uses), dispatch.set).first->second;
      dispatch.pushed = operation.scalars;
    }
    if (dispatch.set == schedule.sets.size()) schedule.sets.push_back(std::move(set));
    schedule.dispatches.push_back(std::move(dispatch));
  }
  return schedule;
}

}  // namespace kiln::vk
