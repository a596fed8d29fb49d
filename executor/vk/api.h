#pragma once

#include <vulkan/vulkan_core.h>

#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/driver_library.h"

// The Vulkan 1.1 functions that Kiln calls, with owning handles and errors as statuses.
namespace kiln::vk {

#define KILN_VK_FUNCTIONS(X)                  \
  X(vkAllocateCommandBuffers)                 \
  X(vkAllocateDescriptorSets)                 \
  X(vkAllocateMemory)                         \
  X(vkBeginCommandBuffer)                     \
  X(vkBindBufferMemory)                       \
  X(vkBindImageMemory)                        \
  X(vkCmdBindDescriptorSets)                  \
  X(vkCmdBindPipeline)                        \
  X(vkCmdCopyBuffer)                          \
  X(vkCmdCopyBufferToImage)                   \
  X(vkCmdCopyImageToBuffer)                   \
  X(vkCmdDispatch)                            \
  X(vkCmdFillBuffer)                          \
  X(vkCmdPipelineBarrier)                     \
  X(vkCmdPushConstants)                       \
  X(vkCmdResetQueryPool)                      \
  X(vkCmdWriteTimestamp)                      \
  X(vkCreateBuffer)                           \
  X(vkCreateBufferView)                       \
  X(vkCreateCommandPool)                      \
  X(vkCreateComputePipelines)                 \
  X(vkCreateDescriptorPool)                   \
  X(vkCreateDescriptorSetLayout)              \
  X(vkCreateDevice)                           \
  X(vkCreateFence)                            \
  X(vkCreateImage)                            \
  X(vkCreateImageView)                        \
  X(vkCreateInstance)                         \
  X(vkCreatePipelineCache)                    \
  X(vkCreatePipelineLayout)                   \
  X(vkCreateQueryPool)                        \
  X(vkCreateShaderModule)                     \
  X(vkDestroyBuffer)                          \
  X(vkDestroyBufferView)                      \
  X(vkDestroyCommandPool)                     \
  X(vkDestroyDescriptorPool)                  \
  X(vkDestroyDescriptorSetLayout)             \
  X(vkDestroyDevice)                          \
  X(vkDestroyFence)                           \
  X(vkDestroyImage)                           \
  X(vkDestroyImageView)                       \
  X(vkDestroyInstance)                        \
  X(vkDestroyPipeline)                        \
  X(vkDestroyPipelineCache)                   \
  X(vkDestroyPipelineLayout)                  \
  X(vkDestroyQueryPool)                       \
  X(vkDestroyShaderModule)                    \
  X(vkEndCommandBuffer)                       \
  X(vkEnumerateDeviceExtensionProperties)     \
  X(vkEnumeratePhysicalDevices)               \
  X(vkFreeMemory)                             \
  X(vkGetBufferMemoryRequirements)            \
  X(vkGetDeviceQueue)                         \
  X(vkGetFenceStatus)                         \
  X(vkGetImageMemoryRequirements)             \
  X(vkGetInstanceProcAddr)                    \
  X(vkGetPhysicalDeviceFeatures2)             \
  X(vkGetPhysicalDeviceMemoryProperties)      \
  X(vkGetPhysicalDeviceProperties)            \
  X(vkGetPhysicalDeviceProperties2)           \
  X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkGetPipelineCacheData)                   \
  X(vkGetQueryPoolResults)                    \
  X(vkMapMemory)                              \
  X(vkQueueSubmit)                            \
  X(vkResetCommandPool)                       \
  X(vkResetFences)                            \
  X(vkUpdateDescriptorSets)                   \
  X(vkWaitForFences)

struct Api {
  KILN_VK_FUNCTIONS(KILN_FUNCTION_POINTER)
};

// Opens the loader on the first call.
const absl::StatusOr<Api>& LoadApi();
// LoadApi must have succeeded.
inline const Api& api() { return *LoadApi(); }

// An error says that `action` failed, and why. Lack of memory is ResourceExhausted.
absl::Status Check(VkResult result, const char* action);

// An object of a device, which must outlive it. On 32-bit hosts all such handles have one type, so
// each carries its destructor.
template <typename Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy)
      : device_(device), handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (destroy_ != nullptr) destroy_(device_, handle_, nullptr);
  }

  const Handle& get() const { return handle_; }

 private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

template <typename Info, typename Handle>
absl::StatusOr<Owned<Handle>> Create(
    const char* action, VkDevice device,
    VkResult(VKAPI_PTR* create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
    typename Owned<Handle>::Destroy destroy, const std::type_identity_t<Info>& info) {
  Handle handle = VK_NULL_HANDLE;
  const VkResult result = create(device, &info, nullptr, &handle);
  if (result != VK_SUCCESS) return Check(result, action);
  return Owned<Handle>(device, handle, destroy);
}

// Calls a function that fills an array, with the arguments before the count. Each item starts as
// `blank`.
template <typename T, typename Function, typename... Arguments>
std::vector<T> Enumerate(const T& blank, Function enumerate, Arguments... arguments) {
  uint32_t count = 0;
  enumerate(arguments..., &count, nullptr);
  std::vector<T> items(count, blank);
  if (count > 0) enumerate(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

uint32_t CountOf(const auto& items) { return static_cast<uint32_t>(items.size()); }

}  // namespace kiln::vk
