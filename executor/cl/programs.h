#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/cl/api.h"
#include "executor/runtime/model.h"
#include "executor/runtime/program_cache.h"
#include "plan_format/plan/plan.h"

namespace kiln::cl {

struct Programs {
  std::vector<Owned<cl_program>> built;
  // For each kernel, the one of them that holds it.
  std::vector<cl_program> of_kernel;
};

// Drivers charge by the program as well as by the kernel, so the kernels are joined into about as
// many programs as there are `threads` to build them. Kernels with different options stay apart.
absl::StatusOr<Programs> BuildPrograms(cl_context context, cl_device_id device,
                                       const std::vector<Kernel>& kernels, size_t threads,
                                       ProgramCache& cache, const BinaryExchange& binaries);

}  // namespace kiln::cl
