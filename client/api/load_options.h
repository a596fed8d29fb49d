#pragma once

#include "absl/status/statusor.h"
#include "kiln/client.h"
#include "plan_format/protocol/messages.h"

namespace kiln {

// The part of the options that decides the plan, validated.
absl::StatusOr<PlanOptions> ReadPlanOptions(const kiln_load_options& given);

}  // namespace kiln
