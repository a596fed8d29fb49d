#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/schedule/pricer.h"

namespace kiln {

// A body among the cuts of a model.
struct CutBody {
  FusionRange range;
  Body body;
  // The cost model's choice.
  Candidate favourite;
  // It reads only what lower levels write, so the bodies of a level may share a launch.
  int level = 0;
  // See TuningKey.
  std::string key;
};

// Cuts the running order into bodies, so that their times and launches add up to the least. The
// result is sorted by level.
std::vector<CutBody> CutAtPrice(const PricingFacts& facts, double launch_us);

// The same at several prices for memory. The result is the first with the least in use at once.
std::vector<CutBody> CutInLeastMemory(const PricingFacts& facts, double launch_us);

// The same with the cuts given: `chains` ascend, and every other fusion is a body of its own. So is
// each stage of a chain that cannot be built.
std::vector<CutBody> CutAroundChains(const PricingFacts& facts,
                                     std::span<const FusionRange> chains);

// A schedule's chains as a tuning record holds them: "chains 0-2 5-6".
std::string FormatChains(std::span<const CutBody> bodies);
// Nothing unless the chains ascend and lie within the running order.
std::optional<std::vector<FusionRange>> ParseChains(const PricingFacts& facts,
                                                    const std::string& text);

}  // namespace kiln
