#include "executor/vk/memory_object.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "executor/runtime/backend.h"
#include "plan_format/support/status_macros.h"

namespace kiln::vk {

VkFormat FormatOf(DataType channel) {
  if (channel == DataType::kUint8) return VK_FORMAT_R8G8B8A8_UNORM;
  return channel == DataType::kFloat16 ? VK_FORMAT_R16G16B16A16_SFLOAT
                                       : VK_FORMAT_R32G32B32A32_SFLOAT;
}

absl::StatusOr<MemoryObject::Shared> MemoryObject::Allocate(const Connection& connection,
                                                            Allocator& allocator,
                                                            const Buffer& buffer,
                                                            HostAccess access) {
  auto made = std::make_shared<MemoryObject>();
  made->description_ = buffer;
  KILN_RETURN_IF_ERROR(buffer.type == StorageType::kTexture
                           ? made->AllocateTexture(connection.device, allocator)
                           : made->AllocateBuffer(connection.device, allocator, access));
  return made;
}

absl::StatusOr<MemoryObject::Shared> MemoryObject::View(const Connection& connection,
                                                        const Buffer& buffer, uint64_t size,
                                                        const TensorObject& object) {
  auto made = std::make_shared<MemoryObject>();
  made->description_ = buffer;
  if (const auto* range = std::get_if<VulkanBuffer>(&object)) {
    KILN_RETURN_IF_ERROR(CheckObjectSize(range->size, InWholeWords(size)));
    const uint64_t alignment = connection.properties.limits.minStorageBufferOffsetAlignment;
    if (range->offset % alignment != 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("the offset must be a multiple of ", alignment, " on this device"));
    }
    made->range_ = {std::bit_cast<VkBuffer>(range->buffer), range->offset, InWholeWords(size)};
    return made;
  }
  const auto& texture = std::get<VulkanTexture>(object);
  KILN_RETURN_IF_ERROR(CheckTexture(buffer, texture.format == FormatOf(buffer.channel),
                                    texture.width, texture.height));
  const bool may_be_read_only = buffer.role == BufferRole::kInputs;
  if (texture.layout != VK_IMAGE_LAYOUT_GENERAL &&
      (texture.layout != VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL || !may_be_read_only)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the image's layout must be GENERAL",
                     may_be_read_only ? " or SHADER_READ_ONLY_OPTIMAL" : ""));
  }
  KILN_RETURN_IF_ERROR(made->ViewTexture(connection.device, std::bit_cast<VkImage>(texture.image),
                                         static_cast<VkImageLayout>(texture.layout)));
  return made;
}

VkWriteDescriptorSet MemoryObject::Descriptor(VkDescriptorSet set, uint32_t binding,
                                              VkDescriptorType type) const {
  // The driver reads only the one that suits the type.
  return {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
          .dstSet = set,
          .dstBinding = binding,
          .descriptorCount = 1,
          .descriptorType = type,
          .pImageInfo = &texture_,
          .pBufferInfo = &range_,
          .pTexelBufferView = &texel_view_.get()};
}

absl::Status MemoryObject::AllocateBuffer(VkDevice device, Allocator& allocator,
                                          HostAccess access) {
  constexpr VkBufferUsageFlags kCopies =
      VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  constexpr VkBufferUsageFlags kTexels =
      VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT;
  constexpr VkBufferUsageFlags kBlocks =
      VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
  // Vulkan has no empty buffers.
  const uint64_t size = std::max(description_.size, kBufferAlignment);
  KILN_ASSIGN_OR_RETURN(
      buffer_, Create("create a buffer", device, api().vkCreateBuffer, api().vkDestroyBuffer,
                      {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                       .size = size,
                       .usage = kCopies | (description_.is_image() ? kTexels : kBlocks)}));
  KILN_ASSIGN_OR_RETURN(mapped_, allocator.Bind(buffer_.get(), access));
  range_ = {buffer_.get(), 0, size};
  if (!description_.is_image()) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(texel_view_, Create("view a buffer", device, api().vkCreateBufferView,
                                            api().vkDestroyBufferView,
                                            {.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                             .buffer = buffer_.get(),
                                             .format = FormatOf(description_.channel),
                                             .range = description_.size}));
  return absl::OkStatus();
}

absl::Status MemoryObject::AllocateTexture(VkDevice device, Allocator& allocator) {
  const VkImageCreateInfo wanted = {
      .sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
      .imageType = VK_IMAGE_TYPE_2D,
      .format = FormatOf(description_.channel),
      .extent = {description_.width, static_cast<uint32_t>(description_.height()), 1},
      .mipLevels = 1,
      .arrayLayers = 1,
      .samples = VK_SAMPLE_COUNT_1_BIT,
      .tiling = VK_IMAGE_TILING_OPTIMAL,
      .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT |
               VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_STORAGE_BIT};
  KILN_ASSIGN_OR_RETURN(
      image_, Create("create an image", device, api().vkCreateImage, api().vkDestroyImage, wanted));
  KILN_RETURN_IF_ERROR(allocator.Bind(image_.get()));
  return ViewTexture(device, image_.get(), VK_IMAGE_LAYOUT_GENERAL);
}

absl::Status MemoryObject::ViewTexture(VkDevice device, VkImage image, VkImageLayout layout) {
  KILN_ASSIGN_OR_RETURN(image_view_, Create("view an image", device, api().vkCreateImageView,
                                            api().vkDestroyImageView,
                                            {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                             .image = image,
                                             .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                             .format = FormatOf(description_.channel),
                                             .subresourceRange = kWholeImage}));
  texture_ = {VK_NULL_HANDLE, image_view_.get(), layout};
  return absl::OkStatus();
}

}  // namespace kiln::vk
