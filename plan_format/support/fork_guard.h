#pragma once

#include <unistd.h>

#include <atomic>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace kiln {

// Stands for threads that a process starts once and keeps, such as a GPU driver's or gRPC's. A
// forked child inherits their state but not the threads, and would wait for them for ever.
class ForkGuard {
 public:
  // `owner` is what has the threads: "a device".
  explicit constexpr ForkGuard(const char* owner) : owner_(owner) {}

  // Call it before each use. The first call makes the threads this process's.
  absl::Status Enter() {
    const pid_t self = getpid();
    pid_t first = 0;
    if (process_.compare_exchange_strong(first, self) || first == self) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "this process was forked from one that had opened ", owner_,
        ", whose threads do not survive a fork; open it only after the fork, or start the process "
        "afresh, as Python's \"spawn\" method does"));
  }

  // If so, even a destructor may wait for the threads.
  bool is_inherited() const { return process_ != 0 && process_ != getpid(); }

 private:
  const char* const owner_;
  std::atomic<pid_t> process_ = 0;
};

}  // namespace kiln
