#include "executor/vk/submissions.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

// Waking from a wait takes about 25 us, so a short run is polled for. That costs a core, which a
// phone's battery cannot spare for long and a driver on the CPU needs itself.
std::chrono::microseconds PollingTime(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return {};
  return std::chrono::microseconds(type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 1000 : 50);
}

struct SemaphoreLists {
  explicit SemaphoreLists(std::span<const VulkanSemaphore> semaphores) {
    for (const auto [semaphore, value] : semaphores) {
      handles.push_back(std::bit_cast<VkSemaphore>(semaphore));
      values.push_back(value);
      has_timeline |= value != 0;
    }
  }

  std::vector<VkSemaphore> handles;
  std::vector<uint64_t> values;
  bool has_timeline = false;
};

}  // namespace

absl::Status Submissions::Submit(std::span<const VkCommandBuffer> commands,
                                 std::shared_ptr<const void> used) {
  return Send({.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
               .commandBufferCount = CountOf(commands),
               .pCommandBuffers = commands.data()},
              std::move(used));
}

absl::Status Submissions::Order(std::span<const VulkanSemaphore> waits,
                                std::span<const VulkanSemaphore> signals) {
  if (waits.empty() && signals.empty()) return absl::OkStatus();
  const SemaphoreLists before(waits);
  const SemaphoreLists after(signals);
  const std::vector<VkPipelineStageFlags> stages(waits.size(), VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
  const VkTimelineSemaphoreSubmitInfo values = {
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .waitSemaphoreValueCount = CountOf(waits),
      .pWaitSemaphoreValues = before.values.data(),
      .signalSemaphoreValueCount = CountOf(signals),
      .pSignalSemaphoreValues = after.values.data()};
  return Send({.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
               .pNext = before.has_timeline || after.has_timeline ? &values : nullptr,
               .waitSemaphoreCount = CountOf(waits),
               .pWaitSemaphores = before.handles.data(),
               .pWaitDstStageMask = stages.data(),
               .signalSemaphoreCount = CountOf(signals),
               .pSignalSemaphores = after.handles.data()},
              nullptr);
}

absl::Status Submissions::RunOnce(Recorder record) {
  KILN_ASSIGN_OR_RETURN(VkCommandBuffer commands, one_time_pool_.RecordOnce(record));
  KILN_RETURN_IF_ERROR(Submit({&commands, 1}, nullptr));
  return Finish();
}

absl::Status Submissions::Send(const VkSubmitInfo& work, std::shared_ptr<const void> used) {
  KILN_RETURN_IF_ERROR(HasFinished().status());
  if (running_ == batches_.size()) {
    KILN_ASSIGN_OR_RETURN(Owned<VkFence> fence,
                          Create("create a fence", connection_.device, api().vkCreateFence,
                                 api().vkDestroyFence, {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}));
    batches_.push_back({std::move(fence)});
  }
  Batch& batch = batches_[running_];
  const std::lock_guard lock(connection_.queue_mutex);
  KILN_RETURN_IF_ERROR(
      Check(api().vkQueueSubmit(connection_.queue, 1, &work, batch.fence.get()), "submit work"));
  batch.used = std::move(used);
  ++running_;
  return absl::OkStatus();
}

absl::StatusOr<bool> Submissions::HasFinished() {
  while (running_ > 0) {
    const VkResult result = api().vkGetFenceStatus(connection_.device, batches_[0].fence.get());
    if (result == VK_NOT_READY) return false;
    KILN_RETURN_IF_ERROR(Check(result, "finish the work on the device"));
    KILN_RETURN_IF_ERROR(RetireOldest());
  }
  return true;
}

absl::Status Submissions::Finish() {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + PollingTime(connection_.properties.deviceType);
  while (running_ > 0 && Clock::now() < end) KILN_RETURN_IF_ERROR(HasFinished().status());
  while (running_ > 0) {
    KILN_RETURN_IF_ERROR(Check(
        api().vkWaitForFences(connection_.device, 1, &batches_[0].fence.get(), VK_TRUE, UINT64_MAX),
        "finish the work on the device"));
    KILN_RETURN_IF_ERROR(RetireOldest());
  }
  return absl::OkStatus();
}

absl::Status Submissions::RetireOldest() {
  KILN_RETURN_IF_ERROR(
      Check(api().vkResetFences(connection_.device, 1, &batches_[0].fence.get()), "reset a fence"));
  batches_[0].used.reset();
  const std::span running = std::span(batches_).first(running_--);
  std::ranges::rotate(running, running.begin() + 1);
  return absl::OkStatus();
}

}  // namespace kiln::vk
