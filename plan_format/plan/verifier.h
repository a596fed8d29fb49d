#pragma once

#include "absl/status/status.h"
#include "plan_format/plan/plan.h"

namespace kiln {

// Checks every index, range and alignment, and that the plan keeps its target's limits. Kernel
// source cannot be checked: a plan is code.
absl::Status VerifyPlan(const Plan& plan);

// FailedPrecondition, naming both devices, unless the plan was compiled for this back end, vendor
// and device name and keeps this device's limits. A target without a vendor is generic: it suits
// any device of its back end whose limits it keeps.
absl::Status CheckPlanFits(const Plan& plan, const GpuInfo& device);

}  // namespace kiln
