#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "absl/time/time.h"

namespace kiln {

// The standard library's clocks overflow on an infinite wait.
inline std::chrono::nanoseconds ToWait(absl::Duration duration) {
  return absl::ToChronoNanoseconds(std::min(duration, absl::Hours(24 * 365)));
}

// False if it was stopped first.
inline bool Sleep(absl::Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, ToWait(duration), [] { return false; });
  return !stop.stop_requested();
}

// A thread that does a task after each pause, until this object is destroyed.
class Periodic {
 public:
  Periodic(absl::Duration pause, std::function<void()> task)
      : thread_([this, pause, task = std::move(task)](const std::stop_token& stop) {
          while (Await(pause, stop)) task();
        }) {}

  // Ends the present pause, or else the next.
  void Wake() {
    const std::lock_guard lock(mutex_);
    is_woken_ = true;
    woken_.notify_one();
  }

 private:
  bool Await(absl::Duration pause, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, stop, ToWait(pause), [&] { return is_woken_; });
    is_woken_ = false;
    return !stop.stop_requested();
  }

  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::jthread thread_;
};

}  // namespace kiln
