#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"

namespace kiln {

// What a device class has measured for one kernel, for the storage or the cuts of one model, or as
// its launch cost.
struct TuningRecord {
  std::string config;
  double time_us = 0;
  // It is the best of this many configs, counted from the first.
  uint32_t configs_tried = 0;

  bool operator==(const TuningRecord&) const = default;
};

// Those of one device class, by tuning key. The compiler ignores unknown keys, and configs that are
// not legal for their kernel.
using TuningRecords = std::map<std::string, TuningRecord>;

// The record of what one more launch adds to a run. Its config is microseconds, in decimal.
inline constexpr char kLaunchCostKey[] = "launch";

// Nothing if the record is missing or is no plausible time.
inline std::optional<double> RecordedLaunchCost(const TuningRecords& records) {
  constexpr double kLongestUs = 1e6;
  const auto record = records.find(kLaunchCostKey);
  double us = 0;
  if (record == records.end() || !absl::SimpleAtod(record->second.config, &us)) return std::nullopt;
  return us > 0 && us < kLongestUs ? std::optional(us) : std::nullopt;
}

}  // namespace kiln
