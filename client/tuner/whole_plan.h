#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "executor/device.h"
#include "plan_format/protocol/tuning_session.h"

namespace kiln {

// A plan, and a check that judges it or else some other plan of its request.
struct CheckedPlan {
  const Plan& plan;
  Digest digest;
  std::string_view check;
};

// Judges two plans by their checks, and times them in turns if both pass. Two that pass and come
// from one compiler must also agree in every element. If the candidate is not correct, `failure`
// says why. A plan that does not load is an error, since that may be a passing state of the device.
absl::StatusOr<PlanComparison> ComparePlans(Device& device, CheckedPlan current,
                                            CheckedPlan candidate, std::string& failure);

struct PlacedPlan {
  Device* device;
  Plan plan;
};
// The microseconds of a run of each, timed in turns.
absl::StatusOr<std::vector<double>> TimePlans(const std::vector<PlacedPlan>& plans);

// Asked before each config is loaded, and with no config before they are timed.
using MayTry = absl::FunctionRef<absl::StatusOr<bool>(const std::string& config)>;

// MeasureKernel for a proposal of whole plans. Each must give the outputs of the first that runs.
absl::StatusOr<std::vector<Measurement>> MeasureWholePlans(TuningSession& session, Device& device,
                                                           const TuningTask& proposal,
                                                           MayTry may_try);

}  // namespace kiln
