#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "executor/vk/api.h"
#include "plan_format/device/gpu_info.h"

namespace kiln::vk {

// With all that the device offers. Fails if it lacks Vulkan 1.1.
absl::StatusOr<GpuInfo> Describe(VkInstance instance, VkPhysicalDevice device);

std::vector<VkQueueFamilyProperties> QueueFamilies(VkPhysicalDevice device);

}  // namespace kiln::vk
