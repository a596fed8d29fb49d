#include "compiler/compiler.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "absl/strings/numbers.h"
#include "compiler/import/import.h"
#include "compiler/passes/simplify.h"
#include "compiler/plan_builder.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr double kLongestLaunchUs = 1e6;

bool Offers(const GpuInfo& gpu, StorageType type) {
  if (type == StorageType::kBuffer) return true;
  if (gpu.limits.read_images == 0 || gpu.limits.written_images == 0) return false;
  if (type == StorageType::kTexture) return gpu.limits.texture_side > 0;
  return gpu.backend == Backend::kOpenCl && gpu.limits.image_buffer_texels > 0;
}

// The storage types that a tuner may choose from, the default first.
absl::StatusOr<std::vector<StorageType>> ListStorageTypes(const GpuInfo& gpu,
                                                          const InferenceOptions& options) {
  using enum StorageType;
  if (options.storage) {
    if (Offers(gpu, *options.storage)) return std::vector{*options.storage};
    return absl::InvalidArgumentError("this device has no " + Name(*options.storage) + " storage");
  }
  // One arena packs tighter than images can.
  if (PutsMemoryBeforeLatency(options)) return std::vector{kBuffer};
  std::vector types = {kBuffer, kImageBuffer, kTexture};
  std::erase_if(types, [&](StorageType type) { return !Offers(gpu, type); });
  std::ranges::stable_partition(types,
                                [&](StorageType type) { return type == TraitsOf(gpu).storage; });
  return types;
}

CutPolicy CutPolicyOf(const InferenceOptions& options, Chaining chaining) {
  if (chaining == Chaining::kOff) return CutPolicy::kEverywhere;
  if (PutsMemoryBeforeLatency(options)) return CutPolicy::kLeastMemory;
  return options.usage == Usage::kFastSingleAnswer ? CutPolicy::kEverywhere : CutPolicy::kLeastTime;
}

}  // namespace

// Each storage type has a partition of its own, which is made when it is first needed.
struct Compilation::State {
  const PlanBuilder& With(StorageType type) const {
    const std::lock_guard lock(mutex);
    if (const auto made = builders.find(type); made != builders.end()) return made->second;
    PartitionOptions chosen = options;
    chosen.storage = type;
    return builders.try_emplace(type, PartitionGraph(graph, chosen), gpu, policy).first->second;
  }

  std::string StorageKey() const {
    return "storage-" + With(storage_types[0]).schedules().digest();
  }

  const PlanBuilder& Choose(const TuningRecords& records) const {
    const auto record = records.empty() ? records.end() : records.find(StorageKey());
    for (const StorageType type : storage_types) {
      if (record != records.end() && record->second == Name(type)) return With(type);
    }
    return With(storage_types[0]);
  }

  GpuInfo gpu;
  Graph graph;
  PartitionOptions options;
  CutPolicy policy = CutPolicy::kLeastTime;
  std::vector<StorageType> storage_types;
  mutable std::mutex mutex;
  mutable std::map<StorageType, PlanBuilder> builders;
};

std::optional<double> RecordedLaunchCost(const TuningRecords& records) {
  const auto record = records.find(kLaunchCostKey);
  double launch_us = 0;
  if (record == records.end() || !absl::SimpleAtod(record->second, &launch_us)) return std::nullopt;
  return launch_us > 0 && launch_us < kLongestLaunchUs ? std::optional(launch_us) : std::nullopt;
}

absl::StatusOr<std::string> Compile(std::string_view model, const GpuInfo& gpu,
                                    const CompileOptions& options, const TuningRecords& records) {
  KILN_ASSIGN_OR_RETURN(const Compilation compilation, Compilation::Create(model, gpu, options));
  return compilation.BuildPlan(records);
}

absl::StatusOr<Compilation> Compilation::Create(std::string_view model, const GpuInfo& gpu,
                                                const CompileOptions& options) {
  KILN_ASSIGN_OR_RETURN(Graph graph, ImportModel(model, options.import));
  return Create(std::move(graph), gpu, options.inference);
}

absl::StatusOr<Compilation> Compilation::Create(Graph graph, const GpuInfo& gpu,
                                                const InferenceOptions& options,
                                                Chaining chaining) {
  KILN_RETURN_IF_ERROR(Validate(gpu));
  KILN_RETURN_IF_ERROR(Validate(options));
  auto state = std::make_shared<State>();
  state->gpu = gpu;
  state->gpu.driver.clear();
  state->policy = CutPolicyOf(options, chaining);
  KILN_ASSIGN_OR_RETURN(state->storage_types, ListStorageTypes(gpu, options));
  state->options = {.precision = PrecisionOf(options),
                    .usage = options.usage,
                    .limits = gpu.limits,
                    .has_half_arithmetic = TraitsOf(gpu).has_half_arithmetic};
  KILN_ASSIGN_OR_RETURN(state->options.ports, ApplyIoFormats(options, gpu.backend, graph));
  KILN_ASSIGN_OR_RETURN(state->graph, Simplify(std::move(graph)));
  return Compilation(std::move(state));
}

const GpuInfo& Compilation::gpu() const { return state_->gpu; }

absl::StatusOr<std::string> Compilation::BuildPlan(const TuningRecords& records) const {
  return state_->Choose(records).BuildPlan(records);
}

absl::StatusOr<std::string> Compilation::BuildKernelCheck(const TuningRecords& records) const {
  return state_->Choose(records).BuildKernelCheck(records);
}

TuningTask Compilation::StorageTask() const {
  TuningTask task = {.key = state_->StorageKey(), .description = "storage"};
  for (const StorageType type : state_->storage_types) {
    const std::vector<Slot>& slots = state_->With(type).partition().slots;
    const auto has_moved = [&](const Slot& slot) { return !slot.is_callers && slot.type == type; };
    if (task.configs.empty() || std::ranges::any_of(slots, has_moved)) {
      task.configs.push_back(Name(type));
    }
  }
  return task;
}

TuningTask Compilation::CutsTask(const TuningRecords& records) const {
  return state_->Choose(records).schedules().Task(records);
}

std::string Compilation::CutsKey(const TuningRecords& records) const {
  return state_->Choose(records).schedules().Key();
}

std::vector<TuningTask> Compilation::TuningTasks(const TuningRecords& records) const {
  return state_->Choose(records).schedules().Choose(records).Tasks();
}

absl::StatusOr<std::string> Compilation::BuildTrial(const std::string& key,
                                                    std::span<const std::string> configs,
                                                    const TuningRecords& records) const {
  return state_->Choose(records).BuildTrial(key, configs, records);
}

}  // namespace kiln
