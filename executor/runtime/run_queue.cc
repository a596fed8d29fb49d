#include "executor/runtime/run_queue.h"

#include <algorithm>
#include <chrono>

#include "absl/time/clock.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// OpenCL cannot wait with a timeout, so waits with a deadline poll, at growing intervals.
constexpr absl::Duration kFirstPause = absl::Microseconds(20);
constexpr absl::Duration kLongestPause = absl::Microseconds(500);

absl::Duration Now() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace

Deadline::Deadline(absl::Duration timeout) : at_(Now() + timeout) {}

absl::Duration Deadline::Left() const { return at_ - Now(); }

absl::Status RunQueue::Start(bool waits) {
  KILN_RETURN_IF_ERROR(EndIfFailed(executable_.BeginRun()));
  order_.Restart();
  return SubmitBatch(waits);
}

absl::StatusOr<bool> RunQueue::Advance(const Deadline& deadline) {
  while (!is_idle()) {
    if (!is_waiting_) {
      KILN_RETURN_IF_ERROR(EndIfFailed(AnswerQuestions()));
      KILN_RETURN_IF_ERROR(SubmitBatch(deadline.is_never()));
      continue;
    }
    const absl::StatusOr<bool> is_done = AwaitBatch(deadline);
    KILN_RETURN_IF_ERROR(EndIfFailed(is_done.status()));
    if (!*is_done) return false;
    is_waiting_ = false;
  }
  return true;
}

absl::Status RunQueue::SubmitBatch(bool waits) {
  is_waiting_ = !waits;
  size_t room = limit_ == 0 ? SIZE_MAX : limit_;
  for (bool is_last = false; !is_last;) {
    const auto [first, end] = order_.Take(room);
    room -= end - first;
    is_last = room == 0 || order_.has_ended() || order_.Question().has_value();
    const Then then = !is_last ? Then::kMore : waits ? Then::kWait : Then::kFlush;
    KILN_RETURN_IF_ERROR(EndIfFailed(executable_.Submit(offset_ + first, offset_ + end, then)));
  }
  return absl::OkStatus();
}

// All that was submitted has finished, so the reads do not wait.
absl::Status RunQueue::AnswerQuestions() {
  while (const std::optional<Region> condition = order_.Question()) {
    int32_t value = 0;
    KILN_RETURN_IF_ERROR(executable_.Read(*condition, &value));
    order_.Answer(value != 0);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> RunQueue::AwaitBatch(const Deadline& deadline) {
  if (deadline.is_never()) {
    KILN_RETURN_IF_ERROR(executable_.Finish());
    return true;
  }
  for (absl::Duration pause = kFirstPause;; pause = std::min(pause * 1.25, kLongestPause)) {
    KILN_ASSIGN_OR_RETURN(const bool is_done, executable_.HasFinished());
    if (is_done || deadline.Left() <= absl::ZeroDuration()) return is_done;
    absl::SleepFor(std::min(pause, deadline.Left()));
  }
}

// What was enqueued may still use the caller's memory. Waiting also shows whether a vague error,
// such as "out of resources", meant that the device is lost.
absl::Status RunQueue::EndIfFailed(absl::Status status) {
  if (status.ok()) return status;
  order_.End();
  is_waiting_ = false;
  if (IsDeviceLost(status)) return status;
  const absl::Status drained = executable_.Finish();
  return IsDeviceLost(drained) ? drained : status;
}

}  // namespace kiln
