#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/tuning/store.h"
#include "plan_format/device/gpu_info.h"
#include "plan_format/protocol/tuning_session.h"

// What one more launch adds to a run. A short and a long plan of trivial launches are timed, so
// that the cost of starting a run and waiting for it cancels out.
namespace kiln {

TuningTask ProposeLaunchCost();
absl::StatusOr<std::string> BuildLaunchTrial(const GpuInfo& gpu, const std::string& config);
// Needs a time for both of the proposal's configs, in their order.
absl::StatusOr<TuningRecord> ConcludeLaunchCost(std::span<const Measurement> measurements);

}  // namespace kiln
