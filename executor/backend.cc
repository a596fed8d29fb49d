#include "executor/backend.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace kiln {

uint64_t BufferLimit(uint64_t largest_allocation) {
  return std::bit_floor(std::min(largest_allocation, kLargestBuffer));
}

uint32_t LoopLimit(const std::string& device_name) {
  // llvmpipe silently leaves a loop once a thread has run this many iterations.
  constexpr uint32_t kLlvmpipeIterations = 65535;
  return absl::StrContains(device_name, "llvmpipe") ? kLlvmpipeIterations : 0;
}

bool FlushesAfter(const Plan& plan, size_t operation) {
  const uint32_t period = plan.flush.every_operations;
  const size_t enqueued = operation + 1;
  return period != 0 && enqueued % period == 0 && enqueued < plan.operations.size();
}

absl::Duration Median(std::vector<absl::Duration> times) {
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

absl::Status BuildFailure(const std::string& what, std::string log) {
  constexpr size_t kLongestLog = 4000;
  if (log.size() > kLongestLog) log = log.substr(0, kLongestLog) + "...";
  return absl::InternalError(
      absl::StrCat("the driver cannot build ", what, ":\n", absl::StripAsciiWhitespace(log)));
}

absl::Status GroupSizeMismatch(size_t in_source, size_t in_plan) {
  return absl::InvalidArgumentError(
      absl::StrCat("it has groups of ", in_source, " threads, but the plan says ", in_plan));
}

}  // namespace kiln
