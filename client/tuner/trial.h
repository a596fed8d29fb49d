#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/device.h"
#include "plan_format/protocol/tuning_session.h"

namespace kiln {

// One measurement per config. Whatever goes wrong with a config is its `failure`; the only errors
// are losing the session and, as Aborted, the kernel.
absl::StatusOr<std::vector<Measurement>> MeasureKernel(TuningSession& session, Device& device,
                                                       const std::string& key,
                                                       std::span<const std::string> configs);

}  // namespace kiln
