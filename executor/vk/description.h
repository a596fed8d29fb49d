#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "executor/vk/api.h"
#include "plan_format/device/gpu_info.h"

namespace kiln::vk {

// It is newer than Debian's headers.
inline constexpr char kMatrixExtension[] = "VK_KHR_cooperative_matrix";
struct MatrixFeatures {
  uint32_t structure_type = 1000506000;
  void* pNext = nullptr;  // NOLINT(readability-identifier-naming)
  VkBool32 has_matrices = VK_FALSE;
  VkBool32 has_robust_access = VK_FALSE;
};

// With all that the device offers. Fails if it lacks Vulkan 1.1.
absl::StatusOr<GpuInfo> Describe(VkInstance instance, VkPhysicalDevice device);

std::vector<VkQueueFamilyProperties> QueueFamilies(VkPhysicalDevice device);

}  // namespace kiln::vk
