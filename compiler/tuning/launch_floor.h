#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "plan_format/device/gpu_info.h"

namespace kiln {

// A .kplan of so many trivial launches, each of which depends on the one before. No plan with as
// many operations runs faster on the device.
absl::StatusOr<std::string> BuildLaunchFloorPlan(const GpuInfo& gpu, int launches);

}  // namespace kiln
