#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/fetch/plan_source.h"
#include "executor/device.h"

namespace kiln {

struct TuningProgress {
  int kernels_done = 0;
  int kernels_total = 0;
  // What is now being measured, or "whole plan" once kernels_done has stopped growing.
  std::string activity;
  // Only a sign of life within a long step, or while other tuners hold the work.
  bool is_repeat = false;
};

struct TunerOptions {
  // No measurement starts after this long. What was measured is kept and confirmed.
  absl::Duration budget = absl::InfiniteDuration();
  // Configs tried per kernel, and cuts per model. After a record from fewer, the rest are tried.
  uint32_t max_configs = 12;
  std::function<void(const TuningProgress&)> on_progress;
};

// A proposal, and what came of it.
struct TunedChoice {
  TuningTask proposal;
  // In the order of proposal.configs.
  std::vector<Measurement> measurements;
  // Empty if every config failed. Then nothing is recorded.
  std::string winner;
};

struct TuningSummary {
  // The launch cost, the storage and the cuts, and then the kernels, as far as the device class had
  // no records.
  std::vector<TunedChoice> whole_plans;
  std::vector<TunedChoice> kernels;
  // Kernels that the budget left unmeasured.
  int kernels_left = 0;
  // Unset if the records give no new plan.
  std::optional<PlanComparison> comparison;
  // What differed, if the new plan is not correct.
  std::string plan_failure;
  // Whether the source now serves the new plan.
  bool promoted = false;
};

// Measures what `source` proposes, checking each candidate's output, and then confirms
// the resulting plan as a whole. `request.gpu` must be the device's. Open the device without a
// program cache, since trials are never loaded twice.
absl::StatusOr<TuningSummary> Tune(PlanSource& source, const PlanRequest& request, Device& device,
                                   const TunerOptions& options = {});

}  // namespace kiln
