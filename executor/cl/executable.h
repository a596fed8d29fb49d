#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "executor/backend.h"
#include "executor/cl/api.h"

namespace kiln::cl {

// Makes an OpenCL context, in which plans become Executables.
absl::StatusOr<std::shared_ptr<Context>> OpenContext(cl_device_id device, bool is_cpu);

}  // namespace kiln::cl
