#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "plan_format/plan/plan.h"

// Works out at load time which OpenGL ES calls a run needs. It makes none itself.
namespace kiln::gl {

// One of the plan's buffers at a binding point.
struct Binding {
  enum class Kind : uint8_t { kBlock, kSampler, kImage, kExternal };

  Kind kind = Kind::kBlock;
  uint32_t point = 0;
  uint32_t buffer = 0;
  // For an external texture, once the kernel is built: the location of its kTexelSizeUniform.
  int32_t texel_size_uniform = -1;
};

struct Dispatch {
  uint32_t kernel = 0;
  std::vector<Binding> bindings;
  std::vector<int32_t> scalars;
  std::array<uint32_t, 3> grid{};

  bool needs_barrier = false;
  bool changes_program = false;
  // Which of its bindings the earlier operations of the run did not leave in place.
  std::vector<uint32_t> changed_bindings;
  // Other operations use its kernel with other scalars, so setting them once is not enough.
  bool changes_scalars = false;
  bool then_flush = false;
};

// One for each operation. A run starts after a barrier, and assumes nothing about what is bound.
std::vector<Dispatch> ScheduleDispatches(const Plan& plan);

}  // namespace kiln::gl
