#include "client/cli/commands/devices.h"

#include "plan_format/plan/verifier.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Flags& flags) {
  return Device::Open({.backend = BackendOf(flags), .device = flags.device});
}

TunerOptions TunerOptionsOf(const Flags& flags) {
  TunerOptions options;
  if (flags.tune.budget_seconds) options.budget = absl::Seconds(*flags.tune.budget_seconds);
  options.max_configs = flags.tune.candidates.value_or(options.max_configs);
  return options;
}

absl::StatusOr<ReadyPlan> GetPlanForTarget(const Job& job, const Flags& flags, PlanGetter get) {
  if (flags.gpus.empty()) {
    if (const auto& given = job.given_plan()) return *given;
    KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, OpenDevice(flags));
    return (job.*get)(device->info());
  }
  KILN_ASSIGN_OR_RETURN(const GpuInfo gpu, ReadGpuFlag(flags.gpus.front()));
  if (flags.backend.value_or(gpu.backend) != gpu.backend) {
    return absl::InvalidArgumentError(absl::StrCat(flags.gpus.front(),
                                                   " describes a device of the ", Name(gpu.backend),
                                                   " back end, which --backend cannot change"));
  }
  KILN_ASSIGN_OR_RETURN(ReadyPlan ready, (job.*get)(gpu));
  KILN_RETURN_IF_ERROR(CheckPlanFits(ready.plan, gpu));
  return ready;
}

absl::StatusOr<LoadedJob> LoadJob(const Job& job, const Flags& flags) {
  DeviceOptions options{BackendOf(flags), flags.device,
                        std::filesystem::path(flags.cache_dir) / "programs"};
  if (const auto& given = job.given_plan(); given && !options.backend) {
    options.backend = given->plan.target.backend;
  }
  const auto open = [&](std::optional<Backend> backend) {
    DeviceOptions wanted = options;
    if (backend) wanted.backend = backend;
    return Device::Open(wanted);
  };
  return job.Load(open, /*chooses_backend=*/!options.backend && options.device.empty());
}

Report Describe(const GpuInfo& gpu) {
  return {{"device", gpu.name}, {"backend", Name(gpu.backend)}};
}

Report Describe(const LoadedJob& loaded) {
  Report report =
      Describe(loaded.device->info()) + Report{{"precision", Name(loaded.ready.plan.precision)},
                                               {"storage", Name(loaded.ready.plan.storage)},
                                               {"plan_source", Name(loaded.ready.origin)},
                                               {"fetch_ms", loaded.ready.fetch_ms},
                                               {"check_ms", loaded.ready.check_ms},
                                               {"load_ms", loaded.load_ms},
                                               {"plan_choice", Name(loaded.choice)},
                                               {"proven", loaded.is_proven}};
  if (!loaded.release) return report;
  const LoadedPlan& release = loaded.release->loaded;
  return report +
         Report{{"version", Count(release.version)}, {"plan", Hash{release.plan.digest.Hex()}}};
}

Report Describe(const IoDefinition& io) {
  return {{"name", io.name}, {"dtype", Name(io.type)}, {"shape", io.shape}};
}

Report Summarize(const ReadyPlan& ready) {
  const Plan& plan = ready.plan;
  const Report report = {{"kernels", Count(plan.operations.size())},
                         {"tuned_kernels", Count(plan.tuned_kernels)},
                         {"arena_bytes", Bytes{BufferBytes(plan, BufferRole::kArena)}},
                         {"io_bytes", Bytes{BufferBytes(plan, BufferRole::kInputs) +
                                            BufferBytes(plan, BufferRole::kOutputs)}},
                         {"plan_bytes", Bytes{ready.file.size()}}};
  if (plan.context == 0) return report;
  return report + Report{{"context", Count(plan.context)},
                         {"cache_bytes", Bytes{BufferBytes(plan, BufferRole::kCache)}}};
}

}  // namespace kiln
