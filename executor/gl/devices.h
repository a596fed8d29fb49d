#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/backend.h"

namespace kiln::gl {

// Every EGL device that offers OpenGL ES 3.1. Finding none is an error that says why.
absl::StatusOr<std::vector<FoundDevice>> FindDevices();

// The device of the context that is current on this thread.
absl::StatusOr<FoundDevice> BorrowDevice();

}  // namespace kiln::gl
