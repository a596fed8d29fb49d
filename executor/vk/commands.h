#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "executor/vk/connection.h"

// Recording command buffers.
namespace kiln::vk {

using Recorder = absl::FunctionRef<absl::Status(VkCommandBuffer)>;

// Makes what the earlier commands of one stage wrote visible to the later ones of another.
void Barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to);

// The stage of all that may follow a command buffer: later commands, and the host.
inline constexpr VkPipelineStageFlags kAllThatFollows =
    VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT;

// Command buffers, which last as long as it does.
class CommandPool {
 public:
  static absl::StatusOr<CommandPool> Make(const Connection& connection);

  // A new one, which may be in the queue several times at once.
  absl::StatusOr<VkCommandBuffer> Record(Recorder record);
  // For a pool with no others: one that is submitted once. The last must have finished.
  absl::StatusOr<VkCommandBuffer> RecordOnce(Recorder record);

 private:
  absl::StatusOr<VkCommandBuffer> Allocate() const;

  VkDevice device_ = VK_NULL_HANDLE;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer reused_ = VK_NULL_HANDLE;
};

}  // namespace kiln::vk
