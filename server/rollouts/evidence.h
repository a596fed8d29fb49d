#pragma once

#include <cstdint>
#include <vector>

#include "plan_format/service/admin.pb.h"

// Whether a new version is worse than the old on one driver. Each device has one vote, and only
// counts and medians are taken, so no device can weigh more by saying something extreme.
namespace kiln {

struct Vote {
  bool is_failing = false;
  // Its median run, or 0 if it has timed none.
  double latency_us = 0;
};

struct Votes {
  std::vector<Vote> old_version;
  std::vector<Vote> new_version;
};

// The worst first.
enum class Finding : uint8_t { kWorse, kUnclear, kFine, kTooFew };

struct Judgement {
  Finding finding = Finding::kTooFew;
  v1::Evidence evidence;
  // The votes so far are past a limit, if not surely.
  bool is_suspect = false;
};

// `rules` are complete.
Judgement JudgeVotes(const Votes& votes, const v1::RolloutRules& rules);

}  // namespace kiln
