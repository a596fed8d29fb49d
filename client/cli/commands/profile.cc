#include <algorithm>
#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "plan_format/support/output_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr int kDefaultRuns = 20;

// Zero for a time too short for the clock.
double Ratio(double amount, absl::Duration time) {
  return time > absl::ZeroDuration() ? amount / absl::ToDoubleNanoseconds(time) : 0;
}

Report DescribeWork(const GPUOperation& operation, absl::Duration duration) {
  return {{"gflop_per_s", Ratio(static_cast<double>(operation.flops), duration)},
          {"gb_per_s", Ratio(static_cast<double>(operation.bytes), duration)},
          {"description", Description{operation.description}},
          {"nodes", NodeNames{operation.nodes}}};
}

Report DescribeTimes(const Plan& plan, const std::vector<OperationTime>& times) {
  absl::Duration busy;
  absl::Duration end;
  for (const auto& [start, duration] : times) {
    busy += duration;
    end = std::max(end, start + duration);
  }
  Table operations;
  for (size_t i = 0; i < times.size(); ++i) {
    const auto& [start, duration] = times[i];
    operations.push_back(
        Report{{"index", Count(i)},
               {"start_us", absl::ToDoubleMicroseconds(start)},
               {"time_us", absl::ToDoubleMicroseconds(duration)},
               {"percent", 100 * Ratio(absl::ToDoubleNanoseconds(duration), busy)}} +
        DescribeWork(plan.operations[i], duration));
  }
  return {{"busy_us", absl::ToDoubleMicroseconds(busy)},
          {"span_us", absl::ToDoubleMicroseconds(end)},
          {"operations", operations}};
}

// In the Trace Event format, whose times are microseconds.
std::string Trace(const Plan& plan, const std::vector<OperationTime>& times) {
  const Report track = {{"pid", Count(1)}, {"tid", Count(1)}};
  Table events = {track + Report{{"ph", "M"},
                                 {"name", "thread_name"},
                                 {"args", Report{{"name", plan.target.name}}}}};
  // Medians of neighbours can overlap, and Perfetto drops such events. Whole nanoseconds add up
  // exactly.
  int64_t free_at = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    const int64_t start = std::max(free_at, absl::ToInt64Nanoseconds(times[i].start));
    const int64_t length = absl::ToInt64Nanoseconds(times[i].duration);
    free_at = start + length + 1;
    events.push_back(track + Report{{"ph", "X"},
                                    {"name", plan.operations[i].description},
                                    {"ts", static_cast<double>(start) / 1000},
                                    {"dur", static_cast<double>(length) / 1000},
                                    {"args", DescribeWork(plan.operations[i], times[i].duration)}});
  }
  return ToJson({{"traceEvents", events}});
}

}  // namespace

absl::Status ProfileCommand(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const Job job, Job::Open(flags));
  KILN_ASSIGN_OR_RETURN(const LoadedJob loaded, LoadJob(job, flags));
  job.FinishFetching();
  const Plan& plan = loaded.ready.plan;
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, job.InputsOrNoise(plan));
  KILN_RETURN_IF_ERROR(job.RunOnce(*loaded.model, inputs));
  KILN_ASSIGN_OR_RETURN(const std::vector<OperationTime> times,
                        loaded.model->Profile(flags.timing.runs.value_or(kDefaultRuns)));
  if (!flags.path.empty())
    KILN_RETURN_IF_ERROR(WriteOutputFile(flags.path, SourceOf(Trace(plan, times))));
  std::cout << Format(Describe(loaded) + DescribeTimes(plan, times), flags.json);
  return absl::OkStatus();
}

}  // namespace kiln
