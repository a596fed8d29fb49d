#pragma once

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "executor/vk/allocator.h"
#include "plan_format/plan/plan.h"

namespace kiln::vk {

inline constexpr VkImageSubresourceRange kWholeImage = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

// The format of an image with such channels.
VkFormat FormatOf(DataType channel);

// A buffer, image buffer or texture: Kiln's own, or a view of the app's. It never changes.
class MemoryObject {
 public:
  using Shared = std::shared_ptr<const MemoryObject>;

  // A texture starts in no layout, and is used in the general one.
  static absl::StatusOr<Shared> Allocate(const Connection& connection, Allocator& allocator,
                                         const Buffer& buffer, HostAccess access);
  // Fails unless the app's object can stand for the buffer, of which `size` bytes are used.
  static absl::StatusOr<Shared> View(const Connection& connection, const Buffer& buffer,
                                     uint64_t size, const TensorObject& object);

  const Buffer& description() const { return description_; }
  // Those that it does not have are null. `image` is set only for Kiln's own.
  VkBuffer buffer() const { return range_.buffer; }
  VkImage image() const { return image_.get(); }
  std::byte* mapped() const { return mapped_; }

  // Points into this object.
  VkWriteDescriptorSet Descriptor(VkDescriptorSet set, uint32_t binding,
                                  VkDescriptorType type) const;

 private:
  absl::Status AllocateBuffer(VkDevice device, Allocator& allocator, HostAccess access);
  absl::Status AllocateTexture(VkDevice device, Allocator& allocator);
  absl::Status ViewTexture(VkDevice device, VkImage image, VkImageLayout layout);

  Buffer description_;
  Owned<VkBuffer> buffer_;
  Owned<VkImage> image_;
  Owned<VkBufferView> texel_view_;
  Owned<VkImageView> image_view_;
  VkDescriptorBufferInfo range_{};
  VkDescriptorImageInfo texture_{};
  std::byte* mapped_ = nullptr;
};

}  // namespace kiln::vk
