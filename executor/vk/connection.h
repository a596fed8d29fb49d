#pragma once

#include <memory>
#include <mutex>

#include "executor/runtime/tensor_object.h"
#include "executor/vk/api.h"

namespace kiln::vk {

// What the models of one device share.
struct Connection {
  // `own_device` keeps a device alive that is not the app's.
  Connection(const VulkanHandles& given, std::shared_ptr<const void> own_device);

  const std::shared_ptr<const void> owner;
  const VulkanHandles handles;
  VkDevice device;
  VkQueue queue;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  // 0 if the queue has no clock.
  uint32_t timestamp_bits = 0;
  // Held for each use of the queue.
  mutable std::mutex queue_mutex;
};

}  // namespace kiln::vk
