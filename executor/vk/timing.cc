#include "executor/vk/timing.h"

#include <chrono>

#include "executor/runtime/backend.h"
#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

// Each gives the moment before the first operation, as zero, and that after each.
using Marks = std::vector<absl::Duration>;

absl::StatusOr<Marks> MarkOnHost(Submissions& submissions, Binding& binding,
                                 std::span<const size_t> operations) {
  const auto start = std::chrono::steady_clock::now();
  Marks marks(1);
  for (const size_t operation : operations) {
    KILN_RETURN_IF_ERROR(submissions.RunOnce([&](VkCommandBuffer commands) {
      return binding.Record(commands, operation, operation + 1);
    }));
    marks.push_back(absl::FromChrono(std::chrono::steady_clock::now() - start));
  }
  return marks;
}

absl::StatusOr<Marks> MarkOnDevice(const Connection& connection, Submissions& submissions,
                                   Binding& binding, std::span<const size_t> operations) {
  std::vector<uint64_t> ticks(operations.size() + 1);
  KILN_ASSIGN_OR_RETURN(
      const Owned<VkQueryPool> clock,
      Create("create timers", connection.device, api().vkCreateQueryPool, api().vkDestroyQueryPool,
             {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
              .queryType = VK_QUERY_TYPE_TIMESTAMP,
              .queryCount = CountOf(ticks)}));
  KILN_RETURN_IF_ERROR(submissions.RunOnce([&](VkCommandBuffer commands) {
    constexpr auto kKernels = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    api().vkCmdResetQueryPool(commands, clock.get(), 0, CountOf(ticks));
    Barrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, kKernels);
    api().vkCmdWriteTimestamp(commands, kKernels, clock.get(), 0);
    for (uint32_t i = 0; i < operations.size(); ++i) {
      KILN_RETURN_IF_ERROR(binding.RecordLaunch(commands, operations[i]));
      Barrier(commands, kKernels, kKernels);
      api().vkCmdWriteTimestamp(commands, kKernels, clock.get(), i + 1);
    }
    Barrier(commands, kKernels, kAllThatFollows);
    return absl::OkStatus();
  }));
  KILN_RETURN_IF_ERROR(Check(
      api().vkGetQueryPoolResults(connection.device, clock.get(), 0, CountOf(ticks),
                                  ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
      "read the timers"));
  // The clock wraps around.
  const uint64_t mask = UINT64_MAX >> (64 - connection.timestamp_bits);
  Marks marks;
  for (const uint64_t tick : ticks) {
    marks.push_back(absl::Nanoseconds(static_cast<double>((tick - ticks[0]) & mask) *
                                      connection.properties.limits.timestampPeriod));
  }
  return marks;
}

}  // namespace

absl::StatusOr<std::vector<OperationTime>> RunTimed(const Connection& connection,
                                                    Submissions& submissions, Binding& binding,
                                                    std::span<const size_t> operations) {
  KILN_ASSIGN_OR_RETURN(const Marks marks,
                        connection.timestamp_bits == 0
                            ? MarkOnHost(submissions, binding, operations)
                            : MarkOnDevice(connection, submissions, binding, operations));
  return TimesBetween(marks);
}

}  // namespace kiln::vk
