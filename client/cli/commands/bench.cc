#include <algorithm>
#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "client/cli/commands/stopwatch.h"
#include "compiler/tuning/launch_floor.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// A series of runs: `most`, but no more than `least` once it has taken `patience_ms`.
struct Series {
  int least;
  int most;
  double patience_ms;

  Series OrExactly(std::optional<int> count) const {
    return count ? Series{*count, *count, 0} : *this;
  }
};

constexpr Series kWarmup = {.least = 1, .most = 50, .patience_ms = 1000};
constexpr Series kTimed = {.least = 5, .most = 500, .patience_ms = 5000};

// The first run has told whether the user's own inputs are refused.
absl::Status UnlessRefused(const absl::Status& ran) {
  return absl::IsOutOfRange(ran) ? absl::OkStatus() : ran;
}

// Each of these two runs once, and gives microseconds.
absl::StatusOr<double> TimeRun(Model& model) {
  const Stopwatch running;
  KILN_RETURN_IF_ERROR(UnlessRefused(model.Run()));
  return running.Milliseconds() * 1000;
}

absl::StatusOr<double> TimeSubmitting(Model& model) {
  const Stopwatch submitting;
  KILN_RETURN_IF_ERROR(model.Start());
  const double microseconds = submitting.Milliseconds() * 1000;
  KILN_RETURN_IF_ERROR(UnlessRefused(model.Wait(absl::InfiniteDuration()).status()));
  return microseconds;
}

// Sorted.
absl::StatusOr<std::vector<double>> Time(Model& model, Series series,
                                         decltype(&TimeRun) time = TimeRun) {
  std::vector<double> times;
  const Stopwatch total;
  for (int run = 0; run < series.most; ++run) {
    if (run >= series.least && total.Milliseconds() > series.patience_ms) break;
    KILN_ASSIGN_OR_RETURN(times.emplace_back(), time(model));
  }
  std::ranges::sort(times);
  return times;
}

absl::StatusOr<std::vector<double>> WarmUpAndTime(Model& model, const Flags& flags) {
  KILN_RETURN_IF_ERROR(Time(model, kWarmup.OrExactly(flags.timing.warmup)).status());
  return Time(model, kTimed.OrExactly(flags.timing.runs));
}

double Percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[sorted.size() * percent / 100];
}

absl::StatusOr<double> TimeLaunchFloor(Device& device, size_t launches, const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const std::string file,
                        BuildLaunchFloorPlan(device.info(), static_cast<int>(launches)));
  KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, device.Load(plan));
  KILN_ASSIGN_OR_RETURN(const std::vector<double> times, WarmUpAndTime(*model, flags));
  return Percentile(times, 50);
}

}  // namespace

absl::Status BenchCommand(const Flags& flags) {
  const Stopwatch starting;
  KILN_ASSIGN_OR_RETURN(const Job job, Job::Open(flags));
  KILN_ASSIGN_OR_RETURN(const LoadedJob loaded, LoadJob(job, flags));
  const double ready_ms = starting.Milliseconds() - loaded.context_ms;
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, job.InputsOrNoise(loaded.ready.plan));
  const Stopwatch first_run;
  KILN_RETURN_IF_ERROR(job.RunOnce(*loaded.model, inputs));
  const double first_run_ms = first_run.Milliseconds();
  job.FinishFetching({first_run_ms * 1000});

  KILN_ASSIGN_OR_RETURN(const std::vector<double> times, WarmUpAndTime(*loaded.model, flags));
  KILN_ASSIGN_OR_RETURN(const std::vector<double> submits,
                        Time(*loaded.model, kWarmup, TimeSubmitting));
  KILN_ASSIGN_OR_RETURN(
      const double floor_us,
      TimeLaunchFloor(*loaded.device, loaded.ready.plan.operations.size(), flags));
  job.FinishFetching(times);
  const Report latency = {{"first_result_ms", ready_ms + first_run_ms},
                          {"runs", Count(times.size())},
                          {"latency_us", Percentile(times, 50)},
                          {"latency_min_us", times.front()},
                          {"latency_p90_us", Percentile(times, 90)},
                          {"submit_us", Percentile(submits, 50)},
                          {"launch_floor_us", floor_us}};
  std::cout << Format(Describe(loaded) + Summarize(loaded.ready) + latency, flags.json);
  return absl::OkStatus();
}

}  // namespace kiln
