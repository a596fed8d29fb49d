#include <algorithm>
#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "client/cli/progress_bar.h"
#include "client/tuner/tuner.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::StatusOr<TuningSummary> TuneWithProgress(const Job& job, Device& device, const Flags& flags) {
  const ProgressBar bar;
  TunerOptions options = TunerOptionsOf(flags);
  options.on_progress = [&](const TuningProgress& progress) {
    if (!progress.is_repeat)
      bar.Show(progress.kernels_done, progress.kernels_total, progress.activity);
  };
  return Tune(job.source(), job.Request(device.info()), device, options);
}

double TimeOf(const TunedChoice& kernel, const std::string& config) {
  const auto found = std::ranges::find(kernel.measurements, config, &Measurement::config);
  return found == kernel.measurements.end() ? 0 : found->time_us;
}

Report DescribeKernels(const std::vector<TunedChoice>& kernels) {
  Table winners;
  Table rejected;
  for (const TunedChoice& kernel : kernels) {
    winners.push_back({{"candidates", Count(kernel.measurements.size())},
                       {"untuned_us", TimeOf(kernel, kernel.proposal.configs.front())},
                       {"tuned_us", TimeOf(kernel, kernel.winner)},
                       {"config", kernel.winner},
                       {"kernel", Description{kernel.proposal.description}}});
    for (const Measurement& measurement : kernel.measurements) {
      if (measurement.failure.empty()) continue;
      rejected.push_back({{"kernel", Description{kernel.proposal.description}},
                          {"config", measurement.config},
                          {"reason", measurement.failure}});
    }
  }
  return {{"winners", winners}, {"rejected", rejected}};
}

// The plans that gave the launch cost, and the cuts that were tried.
Report DescribeWholePlans(const std::vector<TunedChoice>& choices) {
  Table plans;
  for (const TunedChoice& choice : choices) {
    for (const Measurement& measurement : choice.measurements) {
      const std::string outcome = measurement.config == choice.winner ? "won" : measurement.failure;
      plans.push_back({{"trial", choice.proposal.description},
                       {"time_us", measurement.time_us},
                       {"build_ms", measurement.build_ms},
                       {"outcome", outcome},
                       {"config", measurement.config}});
    }
  }
  return {{"whole_plans", plans}};
}

Report DescribeOutcome(const TuningSummary& summary) {
  Report report = {{"kernels_measured", Count(summary.kernels.size())},
                   {"kernels_left", Count(summary.kernels_left)},
                   {"promoted", summary.promoted}};
  if (!summary.comparison) return report;
  if (!summary.comparison->correct)
    return report + Report{{"new_plan_failure", summary.plan_failure}};
  if (summary.comparison->current_is_wrong) return report + Report{{"old_plan_is_wrong", true}};
  return report + Report{{"old_plan_us", summary.comparison->current_us},
                         {"new_plan_us", summary.comparison->candidate_us}};
}

}  // namespace

absl::Status TuneCommand(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const Job job, Job::Open(flags));
  if (job.given_plan()) {
    return absl::InvalidArgumentError("a plan cannot be tuned; give the model that it came from");
  }
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, OpenDevice(flags));
  KILN_ASSIGN_OR_RETURN(const TuningSummary summary, TuneWithProgress(job, *device, flags));
  std::cout << Format(Describe(device->info()) + DescribeOutcome(summary) +
                          DescribeWholePlans(summary.whole_plans) +
                          DescribeKernels(summary.kernels),
                      flags.json);
  return absl::OkStatus();
}

}  // namespace kiln
