#include "compiler/schedule/cuts.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/schedule/signature.h"

namespace kiln {
namespace {

constexpr char kChainsWord[] = "chains";

// Memory has a price too. It moves the cuts of large images to where the tensors are narrow, and
// those cuts decide the arena's size.
constexpr double kBytesWorthALaunch = 2 << 20;

std::vector<Candidate> PriceAlone(const PricingFacts& facts, Pricer& pricer) {
  std::vector<Candidate> alone;
  alone.reserve(facts.dataflow.order.size());
  for (int i = 0; i < std::ssize(facts.dataflow.order); ++i) {
    const int twin = facts.first_alike[i];
    alone.push_back(twin < i ? alone[twin] : pricer.Candidates({i, i}, 1)[0]);
  }
  return alone;
}

// A follower waits for the same last producer as an earlier fusion, as the keys of an attention do
// beside its queries. Left alone, it shares that one's launch. By position, and one past the end:
// the producer of a follower, which is -1 for the inputs.
std::vector<std::optional<int>> FindFollowers(const Dataflow& dataflow) {
  std::vector<std::optional<int>> follows(dataflow.order.size() + 1);
  std::set<int> producers;
  for (int position = 0; position < std::ssize(dataflow.order); ++position) {
    const int section = dataflow.order[position]->section;
    if (position > 0 && dataflow.order[position - 1]->section != section) producers.clear();
    int producer = -1;
    for (const auto& [node, slot] : dataflow.order[position]->reads) {
      for (const int writer : dataflow.uses[slot.index].writers) {
        if (writer < position && dataflow.order[writer]->section == section)
          producer = std::max(producer, writer);
      }
    }
    if (!producers.insert(producer).second) follows[position] = producer;
  }
  return follows;
}

// The bytes that a fusion leaves in the arena if its body ends at `last`.
double BytesLeft(const PricingFacts& facts, int position, int last) {
  int64_t bytes = 0;
  for (const Store& store : facts.dataflow.order[position]->stores) {
    const std::vector<int>& readers = facts.dataflow.uses[store.slot.index].readers;
    if (readers.empty() || readers.back() <= last) continue;
    bytes += ElementCount(facts.partition.graph[store.value].shape) *
             SizeOf(facts.partition[store.slot].storage);
  }
  return static_cast<double>(bytes);
}

// A shortest path: the best cut of the first n fusions ends in some body, after the best cut of
// those before it.
std::vector<FusionRange> ChooseCuts(const PricingFacts& facts, Pricer& pricer,
                                    const std::vector<Candidate>& alone, double launch,
                                    double bytes_worth_a_launch) {
  const std::vector<std::optional<int>> follows = FindFollowers(facts.dataflow);
  const double byte_price = launch / bytes_worth_a_launch;
  const int count = static_cast<int>(alone.size());
  std::vector<double> best(count + 1);
  std::vector<int> first_of(count);
  for (int last = 0; last < count; ++last) {
    double memory = BytesLeft(facts, last, last) * byte_price;
    best[last + 1] = best[last] + alone[last].microseconds + memory + (follows[last] ? 0 : launch);
    first_of[last] = last;
    // A chain that has fallen two launches behind is unlikely to catch up.
    const auto ceiling = [&](int first) { return best[last + 1] - best[first] + launch; };
    const std::vector<double> prices = pricer.PriceChainsTo(last, ceiling);
    for (int first = last - 1; first > last - std::ssize(prices); --first) {
      memory += BytesLeft(facts, first, last) * byte_price;
      // A chain that takes in a follower's producer leaves it no launch to share.
      const int launches = follows[last + 1] >= first ? 2 : 1;
      const double total = best[first] + prices[last - first] + memory + launches * launch;
      if (total >= best[last + 1]) continue;
      best[last + 1] = total;
      first_of[last] = first;
    }
  }
  std::vector<FusionRange> chains;
  for (int last = count - 1; last >= 0; last = first_of[last] - 1) {
    if (first_of[last] < last) chains.push_back({first_of[last], last});
  }
  std::ranges::reverse(chains);
  return chains;
}

void AssignLevels(const PricingFacts& facts, std::vector<CutBody>& bodies) {
  std::vector<int> written_by(facts.partition.slots.size());
  int last_computing = 0;
  int section = 0;
  int first_of_section = 1;
  for (CutBody& cut : bodies) {
    const std::vector<const Fusion*>& stages = cut.body.stages;
    if (WritesState(facts.partition, *stages[0])) {
      cut.level = last_computing + 1;
      continue;
    }
    for (const Fusion* stage : stages) {
      for (const auto& [node, slot] : stage->reads) {
        cut.level = std::max(cut.level, written_by[slot.index] + 1);
      }
    }
    if (std::exchange(section, stages[0]->section) != stages[0]->section) {
      first_of_section = last_computing + 1;
    }
    cut.level = std::max(cut.level, first_of_section);
    last_computing = std::max(last_computing, cut.level);
    for (const Fusion* stage : stages) {
      for (const Store& store : stage->stores) {
        written_by[store.slot.index] = std::max(written_by[store.slot.index], cut.level);
      }
    }
  }
}

std::vector<CutBody> MakeBodies(const PricingFacts& facts, Pricer& pricer,
                                const std::vector<Candidate>& alone,
                                std::span<const FusionRange> chains) {
  std::vector<CutBody> bodies;
  for (int position = 0; position < std::ssize(alone); position = bodies.back().range.last + 1) {
    CutBody next = {.range = {position, position}, .favourite = alone[position]};
    if (!chains.empty() && chains.front().first == position) {
      // Pricing assumes that shared memory packs perfectly. If it does not, the chain falls apart.
      if (const auto fitting = pricer.Candidates(chains.front(), 1); !fitting.empty()) {
        next = {.range = chains.front(), .favourite = fitting[0]};
      }
      chains = chains.subspan(1);
    }
    next.body = MakeBody(facts, next.range);
    next.key = TuningKey(facts.partition, next.body);
    bodies.push_back(std::move(next));
  }
  AssignLevels(facts, bodies);
  std::ranges::stable_sort(bodies, {}, &CutBody::level);
  return bodies;
}

// The most bytes of intermediates that are in use at once, if the bodies run in running order.
int64_t PeakBytes(const PricingFacts& facts, std::span<const CutBody> bodies) {
  std::vector<FusionRange> body_of(facts.dataflow.order.size());
  for (const CutBody& body : bodies) {
    std::fill(&body_of[body.range.first], &body_of[body.range.last] + 1, body.range);
  }
  std::vector<int64_t> change(body_of.size() + 1);
  for (size_t i = 0; i < facts.partition.slots.size(); ++i) {
    const Dataflow::Use& use = facts.dataflow.uses[i];
    if (use.writers.empty() || use.readers.empty()) continue;
    const FusionRange writer = body_of[use.writers.front()];
    if (use.readers.back() <= writer.last) continue;
    change[writer.first] += facts.partition.slots[i].bytes();
    change[body_of[use.readers.back()].last + 1] -= facts.partition.slots[i].bytes();
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return std::ranges::max(change);
}

}  // namespace

std::vector<CutBody> CutAtPrice(const PricingFacts& facts, double launch_us) {
  Pricer pricer(facts);
  const std::vector<Candidate> alone = PriceAlone(facts, pricer);
  return MakeBodies(facts, pricer, alone,
                    ChooseCuts(facts, pricer, alone, launch_us, kBytesWorthALaunch));
}

std::vector<CutBody> CutInLeastMemory(const PricingFacts& facts, double launch_us) {
  Pricer pricer(facts);
  const std::vector<Candidate> alone = PriceAlone(facts, pricer);
  std::vector<std::vector<CutBody>> schedules;
  for (const double thrift : {1, 8, 64, 512}) {
    const std::vector<FusionRange> chains =
        ChooseCuts(facts, pricer, alone, launch_us, kBytesWorthALaunch / thrift);
    schedules.push_back(MakeBodies(facts, pricer, alone, chains));
  }
  return std::ranges::min(schedules, {},
                          [&](const auto& bodies) { return PeakBytes(facts, bodies); });
}

std::vector<CutBody> CutAroundChains(const PricingFacts& facts,
                                     std::span<const FusionRange> chains) {
  Pricer pricer(facts);
  return MakeBodies(facts, pricer, PriceAlone(facts, pricer), chains);
}

std::string FormatChains(std::span<const CutBody> bodies) {
  std::map<int, int> last_of;
  for (const CutBody& body : bodies) last_of[body.range.first] = body.range.last;
  std::string text = kChainsWord;
  for (const auto& [first, last] : last_of) {
    if (first < last) absl::StrAppend(&text, " ", first, "-", last);
  }
  return text;
}

std::optional<std::vector<FusionRange>> ParseChains(const PricingFacts& facts,
                                                    const std::string& text) {
  const std::vector<std::string> words = absl::StrSplit(text, ' ');
  if (words.front() != kChainsWord) return std::nullopt;
  std::vector<FusionRange> chains;
  for (const std::string& word : std::span(words).subspan(1)) {
    const std::vector<std::string> ends = absl::StrSplit(word, '-');
    FusionRange chain;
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
