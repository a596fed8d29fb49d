#include "executor/vk/connection.h"

#include "executor/vk/description.h"

namespace kiln::vk {

Connection::Connection(const VulkanHandles& given, std::shared_ptr<const void> own_device)
    : owner(std::move(own_device)),
      handles(given),
      device(static_cast<VkDevice>(given.device)),
      queue(static_cast<VkQueue>(given.queue)) {
  auto* const physical = static_cast<VkPhysicalDevice>(given.physical_device);
  api().vkGetPhysicalDeviceProperties(physical, &properties);
  api().vkGetPhysicalDeviceMemoryProperties(physical, &memory);
  timestamp_bits = QueueFamilies(physical)[given.queue_family].timestampValidBits;
}

}  // namespace kiln::vk
