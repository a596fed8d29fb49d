#include "compiler/partition/arena_planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace kiln {
namespace {

// A set of addresses, as ranges that do not touch.
class Addresses {
 public:
  void Add(int64_t begin, int64_t end) {
    for (auto next = begin_by_end_.lower_bound(begin);
         next != begin_by_end_.end() && next->second <= end; next = begin_by_end_.erase(next)) {
      begin = std::min(begin, next->second);
      end = std::max(end, next->first);
    }
    begin_by_end_.emplace(end, begin);
  }

  // The lowest offset, from `offset` on, at which `size` addresses are outside the set.
  int64_t FirstGap(int64_t offset, int64_t size) const {
    for (auto next = begin_by_end_.upper_bound(offset);
         next != begin_by_end_.end() && next->second < offset + size; ++next) {
      offset = next->first;
    }
    return offset;
  }

 private:
  std::map<int64_t, int64_t> begin_by_end_;
};

// A segment tree over the steps, so that a placement takes logarithmic time however many tensors
// live beside it.
class Arena {
 public:
  explicit Arena(int last_step) : last_step_(last_step), periods_(2 * last_step + 1) {}

  int64_t Place(const Lifetime& lifetime) {
    std::vector<const Addresses*> taken;
    Visit(lifetime, [&](Period& period, bool is_covered) {
      taken.push_back(is_covered ? &period.at_some_step : &period.throughout);
    });
    int64_t offset = 0;
    for (int64_t tried = -1; tried != offset;) {
      tried = offset;
      for (const Addresses* addresses : taken) offset = addresses->FirstGap(offset, lifetime.size);
    }
    Visit(lifetime, [&](Period& period, bool is_covered) {
      period.at_some_step.Add(offset, offset + lifetime.size);
      if (is_covered) period.throughout.Add(offset, offset + lifetime.size);
    });
    return offset;
  }

 private:
  // What is taken in a range of steps, but for lifetimes that cover its parent too.
  struct Period {
    Addresses throughout;
    Addresses at_some_step;
  };

  // Visits the largest periods that the lifetime covers, and their ancestors.
  void Visit(const Lifetime& lifetime, auto visit) { Visit(lifetime, visit, 0, 0, last_step_); }

  void Visit(const Lifetime& lifetime, auto& visit, int index, int first, int last) {
    if (lifetime.last < first || lifetime.first > last) return;
    const bool is_covered = lifetime.first <= first && last <= lifetime.last;
    visit(periods_[index], is_covered);
    if (is_covered) return;
    const int middle = std::midpoint(first, last);
    Visit(lifetime, visit, index + 1, first, middle);
    Visit(lifetime, visit, index + 2 * (middle - first + 1), middle + 1, last);
  }

  int last_step_;
  // In pre-order.
  std::vector<Period> periods_;
};

}  // namespace

ArenaLayout PlanArena(std::span<const Lifetime> lifetimes) {
  ArenaLayout layout = {.offsets = std::vector<int64_t>(lifetimes.size())};
  if (lifetimes.empty()) return layout;
  std::vector<int> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-lifetimes[i].size, i); });

  Arena arena(std::ranges::max(lifetimes, {}, &Lifetime::last).last);
  for (const int i : order) {
    if (lifetimes[i].size == 0) break;
    layout.offsets[i] = arena.Place(lifetimes[i]);
    layout.size = std::max(layout.size, layout.offsets[i] + lifetimes[i].size);
  }
  return layout;
}

}  // namespace kiln
