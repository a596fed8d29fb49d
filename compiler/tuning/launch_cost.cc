#include "compiler/tuning/launch_cost.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/compiler.h"
#include "compiler/tuning/launch_floor.h"
#include "compiler/tuning/tasks.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr int kFewLaunches = 16;
constexpr int kManyLaunches = 64;
// Noise can make the long plan look no slower than the short one.
constexpr double kShortestLaunchUs = 0.1;

std::string ConfigOf(int launches) { return absl::StrCat(launches, " launches"); }

}  // namespace

TuningTask ProposeLaunchCost() {
  return {.key = kLaunchCostKey,
          .description = "launch cost",
          .configs = {ConfigOf(kFewLaunches), ConfigOf(kManyLaunches)},
          .whole_plans = true};
}

absl::StatusOr<std::string> BuildLaunchTrial(const GpuInfo& gpu, const std::string& config) {
  for (const int launches : {kFewLaunches, kManyLaunches}) {
    if (config == ConfigOf(launches)) return BuildLaunchFloorPlan(gpu, launches);
  }
  return absl::InvalidArgumentError("the launch cost has no such config");
}

absl::StatusOr<TuningRecord> ConcludeLaunchCost(std::span<const Measurement> measurements) {
  if (!std::ranges::equal(measurements, ProposeLaunchCost().configs, {}, &Measurement::config)) {
    return absl::InvalidArgumentError("the launch cost needs both of its plans, in order");
  }
  for (const Measurement& measurement : measurements) {
    if (!measurement.failure.empty()) {
      return absl::InvalidArgumentError("a plan of trivial launches failed: " +
                                        measurement.failure);
    }
    KILN_RETURN_IF_ERROR(CheckTimes(measurement));
  }
  const double added_us = measurements[1].time_us - measurements[0].time_us;
  const double launch_us = std::max(added_us / (kManyLaunches - kFewLaunches), kShortestLaunchUs);
  return TuningRecord{absl::StrFormat("%.1f", launch_us), launch_us, 2};
}

}  // namespace kiln
