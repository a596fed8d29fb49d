#include "executor/vk/commands.h"

#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

absl::StatusOr<VkCommandBuffer> RecordInto(VkCommandBuffer commands,
                                           VkCommandBufferUsageFlags usage, Recorder record) {
  const VkCommandBufferBeginInfo start = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                          .flags = usage};
  KILN_RETURN_IF_ERROR(Check(api().vkBeginCommandBuffer(commands, &start), "record commands"));
  KILN_RETURN_IF_ERROR(record(commands));
  KILN_RETURN_IF_ERROR(Check(api().vkEndCommandBuffer(commands), "record commands"));
  return commands;
}

}  // namespace

void Barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to) {
  const auto reads = [](VkPipelineStageFlags stage) -> VkAccessFlags {
    return stage == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_READ_BIT
                                                         : VK_ACCESS_MEMORY_READ_BIT;
  };
  const auto writes = [](VkPipelineStageFlags stage) -> VkAccessFlags {
    return stage == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_WRITE_BIT
                                                         : VK_ACCESS_MEMORY_WRITE_BIT;
  };
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, writes(from),
                                   reads(to) | writes(to)};
  api().vkCmdPipelineBarrier(commands, from, to, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

absl::StatusOr<CommandPool> CommandPool::Make(const Connection& connection) {
  CommandPool made;
  made.device_ = connection.device;
  KILN_ASSIGN_OR_RETURN(made.pool_, Create("create a command pool", connection.device,
                                           api().vkCreateCommandPool, api().vkDestroyCommandPool,
                                           {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                            .queueFamilyIndex = connection.handles.queue_family}));
  return made;
}

absl::StatusOr<VkCommandBuffer> CommandPool::Allocate() const {
  const VkCommandBufferAllocateInfo wanted = {
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = pool_.get(),
      .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
      .commandBufferCount = 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  KILN_RETURN_IF_ERROR(Check(api().vkAllocateCommandBuffers(device_, &wanted, &commands),
                             "create a command buffer"));
  return commands;
}

absl::StatusOr<VkCommandBuffer> CommandPool::Record(Recorder record) {
  KILN_ASSIGN_OR_RETURN(VkCommandBuffer commands, Allocate());
  return RecordInto(commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, record);
}

absl::StatusOr<VkCommandBuffer> CommandPool::RecordOnce(Recorder record) {
  if (reused_ == VK_NULL_HANDLE) {
    KILN_ASSIGN_OR_RETURN(reused_, Allocate());
  }
  KILN_RETURN_IF_ERROR(Check(api().vkResetCommandPool(device_, pool_.get(), 0), "reset commands"));
  return RecordInto(reused_, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, record);
}

}  // namespace kiln::vk
