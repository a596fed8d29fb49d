#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/backend.h"

namespace kiln::cl {

// Every OpenCL device that can compile kernels. Finding none is an error that says why.
absl::StatusOr<std::vector<FoundDevice>> FindDevices();

// The device of the app's cl_command_queue.
absl::StatusOr<FoundDevice> BorrowDevice(void* queue);

}  // namespace kiln::cl
