#pragma once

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

// Cuts the running order into bodies, so that their times and launches add up to the least. With
// `may_chain` off, every fusion is a body. The result is sorted by level.
std::vector<ScheduledBody> Schedule(const PricingFacts& facts, bool may_chain);

}  // namespace kiln
