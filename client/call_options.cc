#include "client/call_options.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <random>

#include "absl/time/clock.h"

namespace kiln {

absl::Status CallOptions::Check() const {
  if (stop.stop_requested()) return absl::CancelledError("the request was cancelled");
  if (absl::Now() < deadline) return absl::OkStatus();
  return absl::DeadlineExceededError("the server did not deliver the plan in time");
}

absl::Status CallOptions::Pause(int failures) const {
  constexpr absl::Duration kLongestPause = absl::Seconds(30);
  std::random_device random;
  const absl::Duration longest = std::min(first_pause * std::exp2(failures - 1), kLongestPause);
  const absl::Duration pause = longest * std::uniform_real_distribution()(random);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(
      lock, stop, absl::ToChronoNanoseconds(std::min(pause, deadline - absl::Now())),
      [] { return false; });
  return Check();
}

}  // namespace kiln
