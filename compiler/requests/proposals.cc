#include "compiler/requests/proposals.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

constexpr double kNoise = 0.02;

// configs.size() if the kernel has no such config.
size_t PositionOf(const TuningTask& task, const std::string& config) {
  return std::ranges::find(task.configs, config) - task.configs.begin();
}

}  // namespace

std::optional<KernelProposal> ProposeKernel(const TuningTask& task, const RecordsOfClass& records,
                                            uint32_t max_configs) {
  KernelProposal proposal{task.key, task.description, task.estimated_us};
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

absl::StatusOr<TuningRecord> ChooseWinner(const TuningTask& task,
                                          std::span<const Measurement> measurements) {
  TuningRecord record;
  double time_to_beat = INFINITY;
  for (const Measurement& measurement : measurements) {
    const size_t position = PositionOf(task, measurement.config);
    if (position == task.configs.size()) {
      return absl::InvalidArgumentError(absl::StrCat("'", absl::CHexEscape(measurement.config),
                                                     "' is not a config of ", task.description));
    }
    record.configs_tried = std::max<uint32_t>(record.configs_tried, position + 1);
    if (!measurement.failure.empty()) continue;
    if (!std::isfinite(measurement.time_us) || measurement.time_us < 0) {
      return absl::InvalidArgumentError(absl::StrCat(measurement.time_us, " is not a time"));
    }
    if (measurement.time_us >= time_to_beat) continue;
    record.config = measurement.config;
    record.time_us = measurement.time_us;
    time_to_beat = measurement.time_us * (&measurement == measurements.data() ? 1 - kNoise : 1);
  }
  if (std::isinf(time_to_beat)) {
    return absl::InvalidArgumentError("no config of " + task.description + " is correct");
  }
  return record;
}

}  // namespace kiln
