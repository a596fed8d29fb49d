#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "plan_format/plan/plan.h"

// Works out at load time which commands a run needs. It calls no driver.
namespace kiln::vk {

// What one descriptor set holds.
struct SetContents {
  // One of the kernels that bind it.
  uint32_t kernel = 0;
  std::vector<uint32_t> buffers;
  // For scalars that are too many to push: their bytes of Schedule::uniforms.
  uint64_t uniform_offset = 0;
  uint64_t uniform_size = 0;
};

struct Dispatch {
  uint32_t kernel = 0;
  // An index into Schedule::sets.
  uint32_t set = 0;
  std::vector<int32_t> pushed;
  std::array<uint32_t, 3> grid{};
  bool needs_barrier = false;
};

struct Schedule {
  // One for each operation.
  std::vector<Dispatch> dispatches;
  std::vector<SetContents> sets;
  std::vector<int32_t> uniforms;
  // Whether the app's own commands may have written what the dispatches read.
  bool takes_objects = false;
};

Schedule ScheduleDispatches(const Plan& plan);

}  // namespace kiln::vk
