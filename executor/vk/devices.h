#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/backend.h"

namespace kiln::vk {

// Every device with Vulkan 1.1 that can compute. Finding none is an error that says why.
absl::StatusOr<std::vector<FoundDevice>> FindDevices();

// The app's device.
absl::StatusOr<FoundDevice> BorrowDevice(const VulkanHandles& handles);

}  // namespace kiln::vk
