#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/inference_options.h"

namespace kiln {

// The storage types that a tuner may choose from, the default first.
absl::StatusOr<std::vector<StorageType>> ListStorageTypes(const GpuInfo& gpu,
                                                          const InferenceOptions& options);

}  // namespace kiln
