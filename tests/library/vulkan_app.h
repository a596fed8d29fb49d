#pragma once

#include <map>
#include <memory>
#include <vector>

#include "executor/vk/submissions.h"
#include "executor/vk/transfers.h"
#include "tests/library/app.h"

namespace kiln {

// Its buffers lie at an offset, in memory that the host sees. Its textures are in the general
// layout.
class VulkanApp : public App {
 public:
  // It takes only the device and the queue of `maker`.
  explicit VulkanApp(std::unique_ptr<Device> maker);

  DeviceOptions Lend() const override { return {.vulkan = connection_.handles}; }
  TensorObject MakeBuffer(const Tensor& contents) override;
  TensorObject MakeTexture(const Tensor& contents, int width) override;
  void Read(const TensorObject& object, int width, Tensor& contents) override;

  VkDevice device() const { return connection_.device; }
  vk::Submissions& queue() { return queue_; }
  vk::CommandPool& commands() { return commands_; }

 private:
  std::unique_ptr<Device> maker_;
  vk::Connection connection_;
  vk::Allocator allocator_;
  // By their handles.
  std::map<uint64_t, vk::MemoryObject::Shared> objects_;
  std::map<uint64_t, std::unique_ptr<vk::Transfers>> transfers_;
  vk::CommandPool commands_;
  vk::Submissions queue_;
};

}  // namespace kiln
