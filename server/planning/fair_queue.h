#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace kiln {

// Shares a few places among callers, so that one who asks for much delays little but itself. The
// callers take turns, none has every place where there are several, and a full queue turns away
// the one that has the most waiting. Thread-safe.
class FairQueue {
 public:
  // After `stop`, waiting ends as Unavailable.
  FairQueue(int places, int most_waiting, std::stop_token stop)
      : places_(places), most_waiting_(most_waiting), stop_(std::move(stop)) {}

  // Does `work` when it is the caller's turn. Being turned away is an OverloadError.
  absl::Status Run(const std::string& caller, absl::FunctionRef<absl::Status()> work);

  int waiting();

 private:
  enum class State : uint8_t { kWaiting, kRunning, kTurnedAway };
  struct Caller {
    int running = 0;
    // The lowest is next.
    uint64_t turn = 0;
    std::deque<State*> waiting;
  };

  void FillPlaces();
  void TurnAwayOne(Caller& newest);

  const int places_;
  const int most_waiting_;
  const std::stop_token stop_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // Those that have work running or waiting.
  std::map<std::string, Caller> callers_;
  int running_ = 0;
  int waiting_ = 0;
  uint64_t turns_ = 0;
};

}  // namespace kiln
