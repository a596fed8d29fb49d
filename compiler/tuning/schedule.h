#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/tuning/pricer.h"

namespace kiln {

struct ScheduledBody {
  Stretch stretch;
  Body body;
  // The cost model's choice.
  Candidate favourite;
  // It reads only what lower levels write, so the bodies of a level may share a launch.
  int level = 0;
};

// Cuts the running order into bodies, so that their times and launches add up to the least. The
// result is sorted by level.
std::vector<ScheduledBody> ScheduleAtPrice(const PricingFacts& facts, double launch_us);

// The same at several prices for memory. The result is the first with the least in use at once.
std::vector<ScheduledBody> ScheduleInLeastMemory(const PricingFacts& facts, double launch_us);

// The same with the cuts given: `chains` ascend, and every other fusion is a body of its own. So is
// each stage of a chain that cannot be built.
std::vector<ScheduledBody> ScheduleChains(const PricingFacts& facts,
                                          std::span<const Stretch> chains);

// A schedule's chains as a tuning record holds them: "chains 0-2 5-6".
std::string FormatChains(std::span<const ScheduledBody> bodies);
// Nothing unless the chains ascend and lie within the running order.
std::optional<std::vector<Stretch>> ParseChains(const PricingFacts& facts, const std::string& text);

}  // namespace kiln
