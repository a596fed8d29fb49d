#include "compiler/tuning/schedule.h"

#include <algorithm>

namespace kiln {
namespace {

// A shortest path: the best cut of the first n fusions ends in some body, after the best cut of
// those before it.
std::vector<Stretch> ChooseCuts(const PricingFacts& facts, Pricer& pricer,
                                const std::vector<Candidate>& alone) {
  const double launch = facts.traits.launch_us;
  const int count = static_cast<int>(alone.size());
  std::vector<double> best(count + 1);
  std::vector<int> first_of(count);
  for (int last = 0; last < count; ++last) {
    best[last + 1] = best[last] + alone[last].microseconds + launch;
    first_of[last] = last;
    // A chain that has fallen two launches behind is unlikely to catch up.
    const auto ceiling = [&](int first) { return best[last + 1] - best[first] + launch; };
    const std::vector<double> prices = pricer.PriceChainsTo(last, ceiling);
    for (int first = last - 1; first > last - std::ssize(prices); --first) {
      const double total = best[first] + prices[last - first] + launch;
      if (total >= best[last + 1]) continue;
      best[last + 1] = total;
      first_of[last] = first;
    }
  }
  std::vector<Stretch> chains;
  for (int last = count - 1; last >= 0; last = first_of[last] - 1) {
    if (first_of[last] < last) chains.push_back({first_of[last], last});
  }
  return chains;
}

void AssignLevels(const PricingFacts& facts, std::vector<ScheduledBody>& bodies) {
  std::vector<int> written_by(facts.partition.slots.size());
  int last_computing = 0;
  for (ScheduledBody& scheduled : bodies) {
    const std::vector<const Fusion*>& stages = scheduled.body.stages;
    if (WritesState(facts.partition, *stages[0])) {
      scheduled.level = last_computing + 1;
      continue;
    }
    for (const Fusion* stage : stages) {
      for (const auto& [node, slot] : stage->reads) {
        scheduled.level = std::max(scheduled.level, written_by[slot.index] + 1);
      }
    }
    scheduled.level = std::max(scheduled.level, 1);
    last_computing = std::max(last_computing, scheduled.level);
    for (const Fusion* stage : stages) {
      for (const Store& store : stage->stores) {
        written_by[store.slot.index] = std::max(written_by[store.slot.index], scheduled.level);
      }
    }
  }
}

}  // namespace

std::vector<ScheduledBody> Schedule(const PricingFacts& facts, bool may_chain) {
  Pricer pricer(facts);
  const int count = static_cast<int>(facts.dataflow.order.size());
  std::vector<Candidate> alone;
  alone.reserve(count);
  for (int i = 0; i < count; ++i) alone.push_back(pricer.Candidates({i, i}, 1)[0]);

  // The last is the earliest.
  std::vector<Stretch> chains;
  if (may_chain) chains = ChooseCuts(facts, pricer, alone);
  std::vector<ScheduledBody> bodies;
  for (int position = 0; position < count; position = bodies.back().stretch.last + 1) {
    ScheduledBody next = {.stretch = {position, position}, .favourite = alone[position]};
    if (!chains.empty() && chains.back().first == position) {
      // Pricing assumes that shared memory packs perfectly. If it does not, the chain falls apart.
      if (const auto fitting = pricer.Candidates(chains.back(), 1); !fitting.empty()) {
        next = {.stretch = chains.back(), .favourite = fitting[0]};
      }
      chains.pop_back();
    }
    next.body = MakeBody(facts, next.stretch);
    bodies.push_back(std::move(next));
  }
  AssignLevels(facts, bodies);
  std::ranges::stable_sort(bodies, {}, &ScheduledBody::level);
  return bodies;
}

}  // namespace kiln
