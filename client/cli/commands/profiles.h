#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/device/gpu_info.h"

// Devices that are described, not present.
namespace kiln {

struct NamedGpu {
  std::string name;
  GpuInfo gpu;
};

// The files of deploy/profiles, which are built into the program.
absl::StatusOr<std::vector<NamedGpu>> BuiltInProfiles();

// The value of a --gpu flag: a built-in profile's name, or else a GpuInfo file.
absl::StatusOr<GpuInfo> ReadGpuFlag(const std::string& text);

}  // namespace kiln
