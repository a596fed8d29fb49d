#include "executor/runtime/launch_order.h"

#include <algorithm>
#include <utility>

namespace kiln {

LaunchOrder::LaunchOrder(size_t operations, std::vector<Loop> loops)
    : operations_(operations), loops_(std::move(loops)), next_(operations) {
  open_.reserve(loops_.size());
}

void LaunchOrder::Restart() {
  End();
  next_ = next_loop_ = 0;
  Settle();
}

void LaunchOrder::End() {
  open_.clear();
  next_ = operations_;
  next_loop_ = loops_.size();
  is_asking_ = false;
}

std::optional<Region> LaunchOrder::Question() const {
  return is_asking_ ? std::optional(loops_[open_.back().index].condition) : std::nullopt;
}

void LaunchOrder::Answer(bool holds) {
  is_asking_ = false;
  if (holds) {
    BeginPass();
  } else {
    LeaveLoop();
  }
  Settle();
}

LaunchOrder::Range LaunchOrder::Take(size_t most) {
  if (is_asking_) return {next_, next_};
  size_t end = open_.empty() ? operations_ : loops_[open_.back().index].end;
  if (next_loop_ < loops_.size()) end = std::min<size_t>(end, loops_[next_loop_].first);
  const Range range = {next_, next_ + std::min(most, end - next_)};
  next_ = range.end;
  Settle();
  return range;
}

void LaunchOrder::Settle() {
  while (!is_asking_) {
    if (open_.empty() || next_ != loops_[open_.back().index].end) {
      if (next_loop_ == loops_.size() || loops_[next_loop_].first != next_) return;
      open_.push_back({next_loop_});
    }
    const Loop& loop = loops_[open_.back().index];
    if (open_.back().passes_begun == loop.passes) {
      LeaveLoop();
    } else if (loop.condition.size > 0) {
      is_asking_ = true;
    } else {
      BeginPass();
    }
  }
}

void LaunchOrder::BeginPass() {
  OpenLoop& open = open_.back();
  ++open.passes_begun;
  next_ = loops_[open.index].first;
  next_loop_ = open.index + 1;
}

void LaunchOrder::LeaveLoop() {
  next_ = loops_[open_.back().index].end;
  open_.pop_back();
  while (next_loop_ < loops_.size() && loops_[next_loop_].first < next_) ++next_loop_;
}

}  // namespace kiln
