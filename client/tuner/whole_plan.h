#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "executor/device.h"
#include "plan_format/service/tuning_session.h"

namespace kiln {

// Runs two plan files on the same inputs, and then in turns for their times. If the
// candidate is not correct, `failure` says why. A plan that does not load is an error, since that
// may be a passing state of the device.
absl::StatusOr<PlanComparison> ComparePlans(Device& device, std::string_view current,
                                            std::string_view candidate, std::string& failure);

// Asked before each config is loaded, and with no config before they are timed.
using MayTry = absl::FunctionRef<absl::StatusOr<bool>(const std::string& config)>;

// MeasureKernel for a proposal of whole plans. Each must give the outputs of the first that runs.
absl::StatusOr<std::vector<Measurement>> MeasureWholePlans(TuningSession& session, Device& device,
                                                           const Proposal& proposal,
                                                           MayTry may_try);

}  // namespace kiln
