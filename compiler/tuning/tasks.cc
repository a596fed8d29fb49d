#include "compiler/tuning/tasks.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// A smaller gain, as a share of the time or in microseconds, may be noise.
constexpr double kNoise = 0.02;
constexpr double kNoiseUs = 0.1;

// What a build of twice the length must gain in speed.
constexpr double kCostOfDoubledBuild = 1.02;
// Added to every build time, so that differences between short builds count for little.
constexpr double kNegligibleBuildMs = 50;

double Cost(const Measurement& measurement) {
  const double doublings = std::log2(1 + measurement.build_ms / kNegligibleBuildMs);
  return measurement.time_us * std::pow(kCostOfDoubledBuild, doublings);
}

bool IsMeasurablyFaster(const Measurement& challenger, const Measurement& holder) {
  const double noise = std::max({kNoise, holder.noise, challenger.noise});
  return holder.time_us - challenger.time_us > std::max(noise * holder.time_us, kNoiseUs);
}

// configs.size() if the task has no such config.
size_t PositionOf(const TuningTask& task, const std::string& config) {
  return std::ranges::find(task.configs, config) - task.configs.begin();
}

}  // namespace

std::optional<TuningTask> ProposeConfigs(const TuningTask& task, const TuningRecords& records,
                                         uint32_t max_configs) {
  TuningTask proposal = task;
  proposal.configs.clear();
  size_t next = 0;
  const auto record = records.find(task.key);
  if (record != records.end() && PositionOf(task, record->second.config) < task.configs.size()) {
    proposal.configs.push_back(record->second.config);
    next = record->second.configs_tried;
  }
  for (; next < std::min<size_t>(max_configs, task.configs.size()); ++next) {
    proposal.configs.push_back(task.configs[next]);
  }
  if (proposal.configs.size() < 2) return std::nullopt;
  return proposal;
}

absl::Status CheckTimes(const Measurement& measurement) {
  for (const double time : {measurement.time_us, measurement.build_ms, measurement.noise}) {
    if (!std::isfinite(time) || time < 0) {
      return absl::InvalidArgumentError(absl::StrCat(time, " is not a time"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TuningRecord> ChooseWinner(const TuningTask& task,
                                          std::span<const Measurement> measurements) {
  uint32_t tried = 0;
  const Measurement* holder = nullptr;
  const Measurement* winner = nullptr;
  for (const Measurement& measurement : measurements) {
    const size_t position = PositionOf(task, measurement.config);
    if (position == task.configs.size()) {
      return absl::InvalidArgumentError(absl::StrCat("'", absl::CHexEscape(measurement.config),
                                                     "' is not a config of ", task.description));
    }
    tried = std::max<uint32_t>(tried, position + 1);
    if (!measurement.failure.empty()) continue;
    KILN_RETURN_IF_ERROR(CheckTimes(measurement));
    if (holder != nullptr && !IsMeasurablyFaster(measurement, *holder)) continue;
    if (&measurement == measurements.data()) holder = &measurement;
    if (winner == nullptr || Cost(measurement) < Cost(*winner)) winner = &measurement;
  }
  if (winner == nullptr) {
    return absl::InvalidArgumentError("no config of " + task.description + " is correct");
  }
  return TuningRecord{winner->config, winner->time_us, tried};
}

}  // namespace kiln
