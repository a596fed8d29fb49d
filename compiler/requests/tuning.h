#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/requests/advisor.h"
#include "compiler/requests/tuning_store.h"
#include "plan_format/service/tuning_session.h"

namespace kiln {

// The plan for a request that has none: built from the records, unless that plan is known to be
// wrong.
absl::StatusOr<BuiltPlan> BuildFirstPlan(Advisor& advisor, TuningStore& store);

// All that the session learns goes to `store`, so one session can continue another's work.
std::unique_ptr<TuningSession> NewTuningSession(std::unique_ptr<Advisor> advisor,
                                                std::unique_ptr<TuningStore> store);

}  // namespace kiln
