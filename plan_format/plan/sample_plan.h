#pragma once

#include "plan_format/plan/plan.h"

namespace kiln {

// For tests: a valid plan in which no stored field has its default everywhere. It does not run.
Plan SamplePlan();

}  // namespace kiln
