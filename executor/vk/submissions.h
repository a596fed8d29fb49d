#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/vk/commands.h"
#include "executor/vk/connection.h"

namespace kiln::vk {

// The work of one plan in the device's queue. Destroying it waits for that work.
class Submissions {
 public:
  // `connection` must outlive it.
  Submissions(const Connection& connection, CommandPool pool)
      : connection_(connection), one_time_pool_(std::move(pool)) {}
  Submissions(const Submissions&) = delete;
  Submissions& operator=(const Submissions&) = delete;
  ~Submissions() { Finish().IgnoreError(); }

  // `used` is held until the commands have finished.
  absl::Status Submit(std::span<const VkCommandBuffer> commands, std::shared_ptr<const void> used);
  // All later work waits for the first, and the second are signalled after all earlier work.
  absl::Status Order(std::span<const VulkanSemaphore> waits,
                     std::span<const VulkanSemaphore> signals);
  // Submits what `record` records, and waits for all work.
  absl::Status RunOnce(Recorder record);

  absl::StatusOr<bool> HasFinished();
  absl::Status Finish();

 private:
  struct Batch {
    Owned<VkFence> fence;
    std::shared_ptr<const void> used;
  };

  absl::Status Send(const VkSubmitInfo& work, std::shared_ptr<const void> used);
  absl::Status RetireOldest();

  const Connection& connection_;
  CommandPool one_time_pool_;
  // The first `running_` are in the queue, the oldest first. The others are ready for reuse.
  std::vector<Batch> batches_;
  size_t running_ = 0;
};

}  // namespace kiln::vk
