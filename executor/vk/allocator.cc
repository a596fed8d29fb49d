#include "executor/vk/allocator.h"

#include <algorithm>

#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

// The best first. The host reads a discrete GPU's memory far too slowly to do without a copy, and
// that memory is never cached.
std::vector<VkMemoryPropertyFlags> Preferences(HostAccess access) {
  if (access == HostAccess::kStaging) return {kMappable | kCached, kMappable};
  if (access == HostAccess::kWrites) return {kLocal | kMappable, kLocal};
  if (access == HostAccess::kReads) return {kLocal | kMappable | kCached, kLocal};
  return {kLocal};
}

}  // namespace

// Of the types that have the wanted flags, Vulkan lists those with the fewest others first.
absl::StatusOr<Allocator::Block> Allocator::Allocate(uint64_t size, uint32_t allowed_types,
                                                     HostAccess access) const {
  absl::Status failure = absl::InternalError("the device has no memory of the kind that is needed");
  for (const VkMemoryPropertyFlags wanted : Preferences(access)) {
    for (uint32_t type = 0; type < connection_.memory.memoryTypeCount; ++type) {
      const VkMemoryPropertyFlags flags = connection_.memory.memoryTypes[type].propertyFlags;
      const bool is_ordinary = (flags & ~(kLocal | kMappable | kCached)) == 0;
      if ((allowed_types >> type & 1) == 0 || (flags & wanted) != wanted || !is_ordinary) continue;
      auto memory =
          Create("allocate memory", connection_.device, api().vkAllocateMemory, api().vkFreeMemory,
                 {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, size, type});
      if (memory.ok()) return Block{*std::move(memory), type, size};
      if (!absl::IsResourceExhausted(memory.status())) return memory.status();
      failure = memory.status();
    }
  }
  return failure;
}

absl::StatusOr<std::byte*> Allocator::Bind(VkBuffer buffer, HostAccess access) {
  VkDevice device = connection_.device;
  VkMemoryRequirements needs{};
  api().vkGetBufferMemoryRequirements(device, buffer, &needs);
  KILN_ASSIGN_OR_RETURN(Block made, Allocate(needs.size, needs.memoryTypeBits, access));
  const Block& block = buffer_blocks_.emplace_back(std::move(made));
  KILN_RETURN_IF_ERROR(
      Check(api().vkBindBufferMemory(device, buffer, block.memory.get(), 0), "bind memory"));
  void* mapped = nullptr;
  if ((connection_.memory.memoryTypes[block.type].propertyFlags & kMappable) == kMappable) {
    KILN_RETURN_IF_ERROR(Check(
        api().vkMapMemory(device, block.memory.get(), 0, VK_WHOLE_SIZE, 0, &mapped), "map memory"));
  }
  return static_cast<std::byte*>(mapped);
}

absl::Status Allocator::Bind(VkImage image) {
  constexpr uint64_t kLargestSharedBlock = 256 << 20;
  VkMemoryRequirements needs{};
  api().vkGetImageMemoryRequirements(connection_.device, image, &needs);
  const auto next_offset = [&](const Block& block) {
    return (block.used + needs.alignment - 1) / needs.alignment * needs.alignment;
  };
  auto block = std::ranges::find_if(image_blocks_, [&](const Block& each) {
    return (needs.memoryTypeBits >> each.type & 1) != 0 &&
           next_offset(each) + needs.size <= each.size;
  });
  if (block == image_blocks_.end()) {
    // Images are padded, so they may need more than was foreseen.
    const uint64_t shared = std::max(image_bytes_left_, image_bytes_made_ / 4);
    const uint64_t size = std::max(needs.size, std::min(shared, kLargestSharedBlock));
    KILN_ASSIGN_OR_RETURN(Block made, Allocate(size, needs.memoryTypeBits, HostAccess::kRare));
    image_bytes_left_ -= std::min(image_bytes_left_, size);
    image_bytes_made_ += size;
    block = image_blocks_.insert(block, std::move(made));
  }
  const uint64_t offset = next_offset(*block);
  block->used = offset + needs.size;
  return Check(api().vkBindImageMemory(connection_.device, image, block->memory.get(), offset),
               "bind memory");
}

}  // namespace kiln::vk
