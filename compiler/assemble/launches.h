#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "compiler/assemble/plan_assembler.h"
#include "compiler/schedule/scheduler.h"

// Emits scheduled bodies as launches, and makes a plan of those.
namespace kiln {

// Short bodies that do not depend on each other share a launch.
absl::StatusOr<AssembledPlan> AssembleSchedule(const PricingFacts& facts,
                                               const PackedConstants& constants, Schedule schedule);

// One launch for each body. The plan's inputs and outputs are the slots that they read and write.
absl::StatusOr<AssembledPlan> AssembleTrial(const PricingFacts& facts,
                                            const PackedConstants& constants,
                                            std::span<const ScheduledBody> bodies);

}  // namespace kiln
