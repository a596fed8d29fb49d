#include "client/net/call_options.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/time/clock.h"
#include "plan_format/support/periodic.h"

namespace kiln {

absl::Status CallOptions::Check() const {
  if (stop.stop_requested()) return absl::CancelledError("the request was cancelled");
  if (absl::Now() < deadline) return absl::OkStatus();
  return absl::DeadlineExceededError("the server did not deliver the plan in time");
}

absl::Status CallOptions::Pause(int failures) const {
  constexpr absl::Duration kLongestPause = absl::Seconds(30);
  return Wait({}, std::min(first_pause * std::exp2(failures - 1), kLongestPause));
}

absl::Status CallOptions::Wait(absl::Duration least, absl::Duration spread) const {
  std::random_device random;
  Sleep(std::min(least + spread * std::uniform_real_distribution()(random), deadline - absl::Now()),
        stop);
  return Check();
}

CallOptions CallOptions::Impatient() const {
  CallOptions call = *this;
  call.attempts = 1;
  call.overload_patience = {};
  // DNS, TCP, TLS and HTTP/2 take up to five round trips, and this allows 700 ms for each.
  call.connect_patience = std::min(connect_patience, absl::Seconds(4));
  return call;
}

bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsInternal(status) || absl::IsUnknown(status) ||
         absl::IsDataLoss(status) || absl::IsResourceExhausted(status) ||
         absl::IsDeadlineExceeded(status);
}

}  // namespace kiln
