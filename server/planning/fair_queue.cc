#include "server/planning/fair_queue.h"

#include <algorithm>

#include "plan_format/protocol/overload.h"

namespace kiln {

absl::Status FairQueue::Run(const std::string& caller, absl::FunctionRef<absl::Status()> work) {
  std::unique_lock lock(mutex_);
  // It stays in the map while this call runs or waits, but not once it is turned away.
  Caller& own = callers_.try_emplace(caller, Caller{.turn = ++turns_}).first->second;
  State state = State::kWaiting;
  own.waiting.push_back(&state);
  ++waiting_;
  FillPlaces();
  if (waiting_ > most_waiting_) TurnAwayOne(own);
  changed_.wait(lock, stop_, [&] { return state != State::kWaiting; });

  absl::Status status = OverloadError("the server's compile queue is full", absl::Seconds(1));
  if (state == State::kWaiting) {
    std::erase(own.waiting, &state);
    --waiting_;
    status = absl::UnavailableError("the server is stopping");
  } else if (state == State::kRunning) {
    lock.unlock();
    status = work();
    lock.lock();
    --own.running;
    --running_;
    FillPlaces();
  }
  std::erase_if(callers_, [](const auto& entry) {
    return entry.second.running == 0 && entry.second.waiting.empty();
  });
  return status;
}

int FairQueue::waiting() {
  const std::lock_guard lock(mutex_);
  return waiting_;
}

void FairQueue::FillPlaces() {
  while (running_ < places_) {
    Caller* next = nullptr;
    for (auto& [name, caller] : callers_) {
      if (caller.waiting.empty() || caller.running >= std::max(places_ - 1, 1)) continue;
      if (next == nullptr || caller.turn < next->turn) next = &caller;
    }
    if (next == nullptr) return;
    *next->waiting.front() = State::kRunning;
    next->waiting.pop_front();
    next->turn = ++turns_;
    ++next->running;
    ++running_;
    --waiting_;
    changed_.notify_all();
  }
}

void FairQueue::TurnAwayOne(Caller& newest) {
  const auto load = [](const Caller& caller) { return caller.running + caller.waiting.size(); };
  Caller* heaviest = &newest;
  for (auto& [name, caller] : callers_) {
    if (!caller.waiting.empty() && load(caller) > load(*heaviest)) heaviest = &caller;
  }
  *heaviest->waiting.back() = State::kTurnedAway;
  heaviest->waiting.pop_back();
  --waiting_;
  changed_.notify_all();
}

}  // namespace kiln
