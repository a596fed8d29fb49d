#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/tuning/request_compiler.h"
#include "compiler/tuning/store.h"
#include "plan_format/protocol/tuning_session.h"

namespace kiln {

absl::StatusOr<BuiltPlan> BuildPlan(RequestCompiler& compiler, TuningStore& store,
                                    TuningRecords records);

// The plan for a request that has none: built from the records, unless that plan is known to be
// wrong.
absl::StatusOr<BuiltPlan> BuildFirstPlan(RequestCompiler& compiler, TuningStore& store);

// All that the session learns goes to `store`, so one session can continue another's work.
std::unique_ptr<TuningSession> NewTuningSession(std::unique_ptr<RequestCompiler> compiler,
                                                std::unique_ptr<TuningStore> store);

}  // namespace kiln
