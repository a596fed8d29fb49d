#pragma once

#include <string>

#include "client/net/call_options.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

// Runs `ask`, which returns a StatusOr, as often as `call` allows while the server is unavailable.
auto WithRetries(const CallOptions& call, auto ask) -> decltype(ask()) {
  for (int failures = 1;; ++failures) {
    auto answer = ask();
    if (!absl::IsUnavailable(answer.status()) || failures >= call.attempts) return answer;
    KILN_RETURN_IF_ERROR(Annotate(call.Pause(failures), std::string(answer.status().message())));
  }
}

}  // namespace kiln
