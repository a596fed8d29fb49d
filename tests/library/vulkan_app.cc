#include "tests/library/vulkan_app.h"

#include <bit>
#include <cstring>

#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

constexpr uint64_t kOffsetOfBuffers = 256;

}  // namespace

VulkanApp::VulkanApp(std::unique_ptr<Device> maker)
    : maker_(std::move(maker)),
      connection_(maker_->vulkan_handles(), nullptr),
      allocator_(connection_),
      commands_(vk::CommandPool::Make(connection_).value()),
      queue_(connection_, vk::CommandPool::Make(connection_).value()) {}

TensorObject VulkanApp::MakeBuffer(const Tensor& contents) {
  const uint64_t size = InWholeWords(contents.bytes.size());
  const auto object =
      vk::MemoryObject::Allocate(connection_, allocator_, {.size = kOffsetOfBuffers + size},
                                 vk::HostAccess::kStaging)
          .value();
  std::memcpy(object->mapped() + kOffsetOfBuffers, contents.bytes.data(), contents.bytes.size());
  const auto handle = std::bit_cast<uint64_t>(object->buffer());
  objects_[handle] = object;
  return VulkanBuffer{handle, kOffsetOfBuffers, size};
}

TensorObject VulkanApp::MakeTexture(const Tensor& contents, int width) {
  const Buffer wanted = {.size = contents.bytes.size(),
                         .type = StorageType::kTexture,
                         .channel = contents.type,
                         .width = static_cast<uint32_t>(width)};
  const auto object =
      vk::MemoryObject::Allocate(connection_, allocator_, wanted, vk::HostAccess::kRare).value();
  const auto handle = std::bit_cast<uint64_t>(object->image());
  objects_[handle] = object;
  vk::Transfers& transfers =
      *(transfers_[handle] = std::make_unique<vk::Transfers>(connection_, queue_));
  EXPECT_OK(transfers.Prepare({&object, 1}));
  EXPECT_OK(transfers.Write(*object, {.size = wanted.size}, contents.bytes.data()));
  return VulkanTexture{handle, vk::FormatOf(contents.type), VK_IMAGE_LAYOUT_GENERAL, wanted.width,
                       static_cast<uint32_t>(wanted.height())};
}

void VulkanApp::Read(const TensorObject& object, int /*width*/, Tensor& contents) {
  if (const auto* texture = std::get_if<VulkanTexture>(&object)) {
    ASSERT_OK(transfers_.at(texture->image)
                  ->Read(*objects_.at(texture->image), {.size = contents.bytes.size()},
                         contents.bytes.data()));
    return;
  }
  // Its fence covers all that came before it in the queue.
  ASSERT_OK(queue_.RunOnce([](VkCommandBuffer) { return absl::OkStatus(); }));
  const auto& buffer = std::get<VulkanBuffer>(object);
  std::memcpy(contents.bytes.data(), objects_.at(buffer.buffer)->mapped() + buffer.offset,
              contents.bytes.size());
}

}  // namespace kiln
