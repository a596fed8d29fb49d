#include "client/cli/commands/devices.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/commands/stopwatch.h"
#include "client/fitting.h"
#include "plan_format/gpu_info_json.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"
#include "plan_format/verifier.h"

namespace kiln {
namespace {

struct ProfileFile {
  const char* name;
  std::string_view json;
};

const std::initializer_list<ProfileFile> kProfileFiles = {
#include "client/cli/commands/profiles.inc"
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Flags& flags) {
  return Device::Open({.backend = BackendOf(flags), .device = flags.device});
}

absl::StatusOr<std::vector<NamedGpu>> BuiltInProfiles() {
  std::vector<NamedGpu> profiles;
  for (const auto& [name, json] : kProfileFiles) {
    KILN_ASSIGN_OR_RETURN(GpuInfo gpu, GpuInfoFromJson(json));
    profiles.push_back({name, std::move(gpu)});
  }
  return profiles;
}

absl::StatusOr<GpuInfo> ReadGpuFlag(const std::string& text) {
  std::vector<std::string> names;
  for (const auto& [name, json] : kProfileFiles) {
    if (text == name) return GpuInfoFromJson(json);
    names.emplace_back(name);
  }
  const absl::StatusOr<std::string> file = ReadFile(text);
  if (!file.ok()) {
    return absl::Status(file.status().code(),
                        absl::StrCat(file.status().message(), "; the built-in profiles are ",
                                     absl::StrJoin(names, ", ")));
  }
  absl::StatusOr<GpuInfo> gpu = GpuInfoFromJson(*file);
  KILN_RETURN_IF_ERROR(Annotate(gpu.status(), text));
  return gpu;
}

absl::StatusOr<ReadyPlan> GetPlanForTarget(const Job& job, const Flags& flags) {
  if (flags.gpus.empty()) {
    if (const auto& given = job.given_plan()) return *given;
    KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, OpenDevice(flags));
    return job.GetPlan(device->info());
  }
  KILN_ASSIGN_OR_RETURN(const GpuInfo gpu, ReadGpuFlag(flags.gpus.front()));
  if (flags.backend.value_or(gpu.backend) != gpu.backend) {
    return absl::InvalidArgumentError(absl::StrCat(flags.gpus.front(),
                                                   " describes a device of the ", Name(gpu.backend),
                                                   " back end, which --backend cannot change"));
  }
  KILN_ASSIGN_OR_RETURN(ReadyPlan ready, job.GetPlan(gpu));
  KILN_RETURN_IF_ERROR(CheckPlanFits(ready.plan, gpu));
  return ready;
}

absl::StatusOr<LoadedJob> LoadJob(const Job& job, const Flags& flags) {
  DeviceOptions options{BackendOf(flags), flags.device,
                        std::filesystem::path(flags.cache_dir) / "programs"};
  if (const auto& given = job.given_plan(); given && !options.backend) {
    options.backend = given->plan.target.backend;
  }
  const Stopwatch opening;
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Device> device, Device::Open(options));
  const double context_ms = opening.Milliseconds();
  KILN_ASSIGN_OR_RETURN(LoadedJob loaded, LoadJob(job, std::move(device)));
  loaded.context_ms = context_ms;
  return loaded;
}

absl::StatusOr<LoadedJob> LoadJob(const Job& job, std::unique_ptr<Device> device) {
  const auto load = [&](const GpuInfo& gpu) -> absl::StatusOr<LoadedJob> {
    KILN_ASSIGN_OR_RETURN(ReadyPlan ready, job.GetPlan(gpu));
    const Stopwatch loading;
    KILN_ASSIGN_OR_RETURN(std::unique_ptr<Model> model, device->Load(WithCpuMemory(ready.plan)));
    return LoadedJob{std::move(ready), std::move(device), std::move(model), loading.Milliseconds()};
  };
  return job.given_plan() ? load(device->info()) : LoadWithinGroupLimit(device->info(), load);
}

Report Describe(const GpuInfo& gpu) {
  return {{"device", gpu.name}, {"backend", Name(gpu.backend)}};
}

Report Describe(const LoadedJob& loaded) {
  return Describe(loaded.device->info()) + Report{{"precision", Name(loaded.ready.plan.precision)},
                                                  {"storage", Name(loaded.ready.plan.storage)},
                                                  {"plan_source", Name(loaded.ready.origin)},
                                                  {"fetch_ms", loaded.ready.fetch_ms},
                                                  {"load_ms", loaded.load_ms}};
}

Report Describe(const IoDefinition& io) {
  return {{"name", io.name}, {"dtype", Name(io.type)}, {"shape", io.shape}};
}

Report Summarize(const ReadyPlan& ready) {
  const Plan& plan = ready.plan;
  return {{"kernels", Count(plan.operations.size())},
          {"tuned_kernels", Count(plan.tuned_kernels)},
          {"arena_bytes", Bytes{BufferBytes(plan, BufferRole::kArena)}},
          {"io_bytes",
           Bytes{BufferBytes(plan, BufferRole::kInputs) + BufferBytes(plan, BufferRole::kOutputs)}},
          {"plan_bytes", Bytes{ready.file.view().size()}}};
}

}  // namespace kiln
