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
  next_ = 0;
  return SubmitBatch(waits);
}

absl::StatusOr<bool> RunQueue::Advance(const Deadline& deadline) {
  while (!is_idle()) {
    if (!is_waiting_) {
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
  const size_t first = next_;
  next_ = limit_ == 0 ? operations_ : std::min(operations_, first + limit_);
  is_waiting_ = !waits;
  return EndIfFailed(executable_.Submit(first, next_, waits));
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
  next_ = operations_;
  is_waiting_ = false;
  if (IsDeviceLost(status)) return status;
  const absl::Status drained = executable_.Finish();
  return IsDeviceLost(drained) ? drained : status;
}

}  // namespace kiln
