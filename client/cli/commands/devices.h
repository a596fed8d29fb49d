#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands/flags.h"
#include "client/cli/commands/job.h"
#include "client/cli/report/report.h"
#include "executor/device.h"

// The devices that commands run on or compile for.
namespace kiln {

// The device that the flags choose, without a program cache.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Flags& flags);

struct NamedGpu {
  std::string name;
  GpuInfo gpu;
};

// The files of deploy/profiles, which are built into the program.
absl::StatusOr<std::vector<NamedGpu>> BuiltInProfiles();

// The value of a --gpu flag: a built-in profile's name, or else a GpuInfo file.
absl::StatusOr<GpuInfo> ReadGpuFlag(const std::string& text);

// The job's plan for --gpu, or without that flag for the device that the flags choose.
absl::StatusOr<ReadyPlan> GetPlanForTarget(const Job& job, const Flags& flags);

// A job's plan, loaded on the device that the flags choose.
struct LoadedJob {
  ReadyPlan ready;
  std::unique_ptr<Device> device;
  std::unique_ptr<Model> model;
  double load_ms = 0;
  // To find the drivers and open the device.
  double context_ms = 0;
};
absl::StatusOr<LoadedJob> LoadJob(const Job& job, const Flags& flags);

absl::StatusOr<LoadedJob> LoadJob(const Job& job, std::unique_ptr<Device> device);

// The fields with which a command's report begins.
Report Describe(const GpuInfo& gpu);
Report Describe(const LoadedJob& loaded);

// A row of a table of inputs or outputs.
Report Describe(const IoDefinition& io);

// The counts and sizes of a plan.
Report Summarize(const ReadyPlan& ready);

}  // namespace kiln
