#include "compiler/tuning/schedule.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace kiln {
namespace {

constexpr char kChainsWord[] = "chains";

std::vector<Candidate> PriceAlone(const PricingFacts& facts, Pricer& pricer) {
  std::vector<Candidate> alone;
  alone.reserve(facts.dataflow.order.size());
  for (int i = 0; i < std::ssize(facts.dataflow.order); ++i) {
    alone.push_back(pricer.Candidates({i, i}, 1)[0]);
  }
  return alone;
}

// A shortest path: the best cut of the first n fusions ends in some body, after the best cut of
// those before it.
std::vector<Stretch> ChooseCuts(Pricer& pricer, const std::vector<Candidate>& alone,
                                double launch) {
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
  std::ranges::reverse(chains);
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

std::vector<ScheduledBody> MakeBodies(const PricingFacts& facts, Pricer& pricer,
                                      const std::vector<Candidate>& alone,
                                      std::span<const Stretch> chains) {
  std::vector<ScheduledBody> bodies;
  for (int position = 0; position < std::ssize(alone); position = bodies.back().stretch.last + 1) {
    ScheduledBody next = {.stretch = {position, position}, .favourite = alone[position]};
    if (!chains.empty() && chains.front().first == position) {
      // Pricing assumes that shared memory packs perfectly. If it does not, the chain falls apart.
      if (const auto fitting = pricer.Candidates(chains.front(), 1); !fitting.empty()) {
        next = {.stretch = chains.front(), .favourite = fitting[0]};
      }
      chains = chains.subspan(1);
    }
    next.body = MakeBody(facts, next.stretch);
    bodies.push_back(std::move(next));
  }
  AssignLevels(facts, bodies);
  std::ranges::stable_sort(bodies, {}, &ScheduledBody::level);
  return bodies;
}

}  // namespace

std::vector<ScheduledBody> ScheduleAtPrice(const PricingFacts& facts, double launch_us) {
  Pricer pricer(facts);
  const std::vector<Candidate> alone = PriceAlone(facts, pricer);
  return MakeBodies(facts, pricer, alone, ChooseCuts(pricer, alone, launch_us));
}

std::vector<ScheduledBody> ScheduleChains(const PricingFacts& facts,
                                          std::span<const Stretch> chains) {
  Pricer pricer(facts);
  return MakeBodies(facts, pricer, PriceAlone(facts, pricer), chains);
}

std::string FormatChains(std::span<const ScheduledBody> bodies) {
  std::map<int, int> last_of;
  for (const ScheduledBody& body : bodies) last_of[body.stretch.first] = body.stretch.last;
  std::string text = kChainsWord;
  for (const auto& [first, last] : last_of) {
    if (first < last) absl::StrAppend(&text, " ", first, "-", last);
  }
  return text;
}

std::optional<std::vector<Stretch>> ParseChains(const PricingFacts& facts,
                                                const std::string& text) {
  const std::vector<std::string> words = absl::StrSplit(text, ' ');
  if (words.front() != kChainsWord) return std::nullopt;
  std::vector<Stretch> chains;
  for (const std::string& word : std::span(words).subspan(1)) {
    const std::vector<std::string> ends = absl::StrSplit(word, '-');
    Stretch chain;
    if (ends.size() != 2 || !absl::SimpleAtoi(ends[0], &chain.first) ||
        !absl::SimpleAtoi(ends[1], &chain.last) || chain.first >= chain.last ||
        chain.last >= std::ssize(facts.dataflow.order) ||
        (!chains.empty() && chain.first <= chains.back().last)) {
      return std::nullopt;
    }
    chains.push_back(chain);
  }
  return chains;
}

}  // namespace kiln
