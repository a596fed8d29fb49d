#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "executor/backend.h"

namespace kiln::cl {

// Every OpenCL device that can compile kernels. Finding none is an error that says why.
absl::StatusOr<std::vector<FoundDevice>> FindDevices();

}  // namespace kiln::cl
