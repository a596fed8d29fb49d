#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "executor/runtime/backend.h"
#include "executor/runtime/launch_order.h"

namespace kiln {

// A moment on a clock that nobody can set.
class Deadline {
 public:
  explicit Deadline(absl::Duration timeout);

  bool is_never() const { return at_ == absl::InfiniteDuration(); }
  absl::Duration Left() const;

 private:
  absl::Duration at_;
};

// Feeds a model's operations to the device: all at once, or a limited number at a time. There is no
// thread behind it, so a run that is limited, or that has come to a loop's condition, moves on only
// inside Advance. A failure ends the run.
class RunQueue {
 public:
  // `executable` must outlive it, and has the entry point's operations from `offset` on.
  RunQueue(Executable& executable, size_t offset, const EntryPoint& entry)
      : executable_(executable), offset_(offset), order_(entry.operations.size(), entry.loops) {}

  // 0 means no limit.
  void set_limit(size_t operations) { limit_ = operations; }
  bool is_idle() const { return !is_waiting_ && is_all_submitted(); }
  bool is_all_submitted() const { return order_.has_ended(); }
  // Whether a run may be queued behind the last one, and need not wait for it.
  bool has_room() const { return is_idle() || (limit_ == 0 && is_all_submitted()); }

  // Needs room. With `waits`, returns once the first batch has run.
  absl::Status Start(bool waits);
  // Whether all work was done by the deadline.
  absl::StatusOr<bool> Advance(const Deadline& deadline);

 private:
  absl::Status SubmitBatch(bool waits);
  absl::Status AnswerQuestions();
  absl::StatusOr<bool> AwaitBatch(const Deadline& deadline);
  absl::Status EndIfFailed(absl::Status status);

  Executable& executable_;
  const size_t offset_;
  LaunchOrder order_;
  size_t limit_ = 0;
  // Whether the last batch may still be running.
  bool is_waiting_ = false;
};

}  // namespace kiln
