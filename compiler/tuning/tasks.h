#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "compiler/tuning/store.h"
#include "plan_format/protocol/tuning_session.h"

// What to measure for one task, and what to conclude.
namespace kiln {

// The first `max_configs` configs that no record covers, after the record's own. Nothing if that
// leaves no choice.
std::optional<TuningTask> ProposeConfigs(const TuningTask& task, const TuningRecords& records,
                                         uint32_t max_configs);

// Refuses a time that is negative or not finite.
absl::Status CheckTimes(const Measurement& measurement);

// The first config is the one in use, and only correct ones that are faster by more than noise
// compete with it. The least time wins, with 2% added for each doubling of the time to build.
absl::StatusOr<TuningRecord> ChooseWinner(const TuningTask& task,
                                          std::span<const Measurement> measurements);

}  // namespace kiln
