#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace kiln {

// How long and how hard to try for a plan from a server.
struct CallOptions {
  absl::Time deadline = absl::InfiniteFuture();
  // Ends the call as Cancelled, from any thread.
  std::stop_token stop;
  // How often to try a server that cannot be reached. An attempt that downloads anything is free.
  int attempts = 1;
  // The pause after failure n is random, up to this times 2^(n - 1) and at most 30 s, so that a
  // fleet does not come back all at once.
  absl::Duration first_pause = absl::Milliseconds(250);
  // How long to go on with a server that says it is overloaded.
  absl::Duration overload_patience = absl::Minutes(2);
  // How long to wait for a connection, counted from the start of the attempt. That goes on without
  // the caller, until ServerOptions::connect_timeout, and a later call may find it done.
  absl::Duration connect_patience = absl::InfiniteDuration();
  // Called on the caller's thread as bytes arrive, with those of an earlier attempt counted in.
  std::function<void(uint64_t done, uint64_t total)> on_progress;
  // May be called with the checked head of a plan whose weights are still being downloaded.
  std::function<void(std::string head)> on_head;

  // Cancelled or DeadlineExceeded if the call is over.
  absl::Status Check() const;
  // Sleeps after that many failures in a row, unless the call is over first.
  absl::Status Pause(int failures) const;
  // The same for `least` and a random share of `spread`.
  absl::Status Wait(absl::Duration least, absl::Duration spread) const;

  // For a caller that has something to fall back on.
  CallOptions Impatient() const;
};

// Whether the server failed, rather than refused the request.
bool IsOutage(const absl::Status& status);

}  // namespace kiln
