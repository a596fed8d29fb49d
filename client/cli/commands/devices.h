#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands/flags.h"
#include "client/cli/commands/job.h"
#include "client/cli/commands/profiles.h"
#include "client/cli/report/report.h"
#include "client/tuner/tuner.h"
#include "executor/device.h"

// The devices that commands run on or compile for.
namespace kiln {

// The device that the flags choose, without a program cache.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Flags& flags);

TunerOptions TunerOptionsOf(const Flags& flags);

// The job's plan for --gpu, or without that flag for the device that the flags choose.
using PlanGetter = absl::StatusOr<ReadyPlan> (Job::*)(const GpuInfo&) const;
absl::StatusOr<ReadyPlan> GetPlanForTarget(const Job& job, const Flags& flags,
                                           PlanGetter get = &Job::GetPlan);

// On the device that the flags choose.
absl::StatusOr<LoadedJob> LoadJob(const Job& job, const Flags& flags);

// The fields with which a command's report begins.
Report Describe(const GpuInfo& gpu);
Report Describe(const LoadedJob& loaded);

// A row of a table of inputs or outputs.
Report Describe(const IoDefinition& io);

// The counts and sizes of a plan.
Report Summarize(const ReadyPlan& ready);

}  // namespace kiln
