#pragma once

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "server/catalog/reports.h"
#include "server/catalog/rollouts.h"
#include "server/rollouts/evidence.h"

// How one driver goes through an automatic rollout.
namespace kiln {

// A device that has been silent for longer is not counted, and not waited for.
inline constexpr absl::Duration kReportingLately = absl::Hours(7 * 24);

// What a driver's devices say.
struct Survey {
  // Each one's PlaceInRollout, ascending. Knowing them lets a stage take an exact number of
  // devices, where a plain percentage of a few hundred would often take twice as many.
  std::vector<uint32_t> places;
  // Those within the share that have reported on the new version.
  uint32_t heard = 0;
  // Of the member that did worst.
  Judgement judgement;
};
// A device outside the share has not been offered the new version, so its word on that is ignored.
Survey TakeSurvey(const AutomaticRollout& rollout, const DriverProgress& progress,
                  const std::vector<DeviceHistory>& histories);

// How many times a stage's length has passed since its last step, as far as that matters.
int StagesWaited(const DriverProgress& progress, const v1::RolloutRules& rules, absl::Time now);

struct DriverStep {
  DriverProgress progress;
  // As in Decision of admin.proto. Null if only the counts and the evidence are new.
  const char* action = nullptr;
};

// For a driver that is waiting or small. With `is_forced` it goes on whatever the evidence is.
DriverStep NextStep(const DriverProgress& before, const Survey& survey,
                    const v1::RolloutRules& rules, absl::Time now, bool is_forced = false);

struct OpenDriver {
  DriverProgress progress;
  // As in ReportingDriver.
  int64_t revision = 0;
};
// Those that are waiting or small, and those that report but are not in the rollout yet.
std::vector<OpenDriver> ListOpenDrivers(Sql& sql, const ModelName& tag);
// Surveys one of them, and says what follows. It writes nothing.
DriverStep ConsiderDriver(Sql& sql, const AutomaticRollout& rollout, const DriverProgress& progress,
                          bool is_forced = false);

}  // namespace kiln
