#pragma once

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace kiln {

// Calls `work` with each index below `count`, in order, on this thread and so many in all. Returns
// the failure with the lowest index.
absl::Status ForEachInParallel(size_t count, size_t threads,
                               absl::FunctionRef<absl::Status(size_t)> work);

}  // namespace kiln
