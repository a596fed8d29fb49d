#include "compiler/compiler.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "compiler/assemble/launches.h"
#include "compiler/import/import.h"
#include "compiler/passes/simplify.h"
#include "compiler/proof/kernel_check.h"
#include "compiler/schedule/scheduler.h"
#include "compiler/target/storage_types.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

CutPolicy CutPolicyOf(const InferenceOptions& options) {
  if (PutsMemoryBeforeLatency(options)) return CutPolicy::kLeastMemory;
  return options.usage == Usage::kFastSingleAnswer ? CutPolicy::kEverywhere : CutPolicy::kLeastTime;
}

// The model for one storage type, and the steps from there to a plan.
struct Partitioned {
  Partitioned(const Graph& graph, const PartitionOptions& options, const GpuInfo& gpu,
              CutPolicy cuts)
      : partition(PartitionGraph(graph, options)),
        scheduler(partition, gpu, cuts),
        constants(partition) {}

  absl::StatusOr<AssembledPlan> ScheduleAndAssemble(const TuningRecords& records) const {
    const std::jthread packer = constants.PackAhead();
    return AssembleSchedule(scheduler.facts(), constants, scheduler.Run(records));
  }

  const Partition partition;
  const Scheduler scheduler;
  const PackedConstants constants;
};

}  // namespace

// Each storage type has a partition of its own, which is made when it is first needed.
class Compilation::Partitions {
 public:
  const Partitioned& With(StorageType type) const {
    const std::lock_guard lock(mutex_);
    PartitionOptions chosen = options;
    chosen.storage = type;
    return made_.try_emplace(type, graph, chosen, gpu, cuts).first->second;
  }

  std::string StorageKey() const { return "storage-" + With(storage_types[0]).scheduler.digest(); }

  const Partitioned& Choose(const TuningRecords& records) const {
    const auto record = records.empty() ? records.end() : records.find(StorageKey());
    for (const StorageType type : storage_types) {
      if (record != records.end() && record->second.config == Name(type)) return With(type);
    }
    return With(storage_types[0]);
  }

  GpuInfo gpu;
  Graph graph;
  PartitionOptions options;
  CutPolicy cuts = CutPolicy::kLeastTime;
  std::vector<StorageType> storage_types;

 private:
  mutable std::mutex mutex_;
  mutable std::map<StorageType, Partitioned> made_;
};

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
                                                std::optional<CutPolicy> cuts) {
  KILN_RETURN_IF_ERROR(Validate(gpu));
  KILN_RETURN_IF_ERROR(Validate(options));
  auto partitions = std::make_shared<Partitions>();
  partitions->gpu = gpu;
  partitions->gpu.driver.clear();
  partitions->cuts = cuts.value_or(CutPolicyOf(options));
  KILN_ASSIGN_OR_RETURN(partitions->storage_types, ListStorageTypes(gpu, options));
  partitions->options = {.precision = PrecisionOf(options),
                         .usage = options.usage,
                         .limits = gpu.limits,
                         .has_half_arithmetic = TraitsOf(gpu).has_half_arithmetic};
  KILN_ASSIGN_OR_RETURN(partitions->options.ports, ApplyIoFormats(options, gpu.backend, graph));
  KILN_ASSIGN_OR_RETURN(partitions->graph, Simplify(std::move(graph)));
  return Compilation(std::move(partitions));
}

const GpuInfo& Compilation::gpu() const { return partitions_->gpu; }

absl::StatusOr<std::string> Compilation::BuildPlan(const TuningRecords& records) const {
  KILN_ASSIGN_OR_RETURN(const AssembledPlan assembled,
                        partitions_->Choose(records).ScheduleAndAssemble(records));
  return EncodePlan(assembled.plan, assembled.constant_digests);
}

absl::StatusOr<std::string> Compilation::BuildKernelCheck(const TuningRecords& records) const {
  const Partitioned& model = partitions_->Choose(records);
  KILN_ASSIGN_OR_RETURN(const AssembledPlan assembled, model.ScheduleAndAssemble(records));
  return kiln::BuildKernelCheck(model.partition, assembled.plan, assembled.contents);
}

absl::StatusOr<std::string> Compilation::BuildTrial(const std::string& key,
                                                    std::span<const std::string> configs,
                                                    const TuningRecords& records) const {
  const Partitioned& model = partitions_->Choose(records);
  KILN_ASSIGN_OR_RETURN(const auto bodies, model.scheduler.ListTrialBodies(key, configs, records));
  KILN_ASSIGN_OR_RETURN(const AssembledPlan trial,
                        AssembleTrial(model.scheduler.facts(), model.constants, bodies));
  return EncodePlan(trial.plan, trial.constant_digests);
}

TuningTask Compilation::StorageTask() const {
  TuningTask task = {
      .key = partitions_->StorageKey(), .description = "storage", .whole_plans = true};
  for (const StorageType type : partitions_->storage_types) {
    const std::vector<Slot>& slots = partitions_->With(type).partition.slots;
    const auto has_moved = [&](const Slot& slot) { return !slot.is_callers && slot.type == type; };
    if (task.configs.empty() || std::ranges::any_of(slots, has_moved)) {
      task.configs.push_back(Name(type));
    }
  }
  return task;
}

TuningTask Compilation::CutsTask(const TuningRecords& records) const {
  return partitions_->Choose(records).scheduler.CutsTask(records);
}

std::string Compilation::CutsKey(const TuningRecords& records) const {
  return partitions_->Choose(records).scheduler.CutsKey();
}

std::vector<TuningTask> Compilation::KernelTasks(const TuningRecords& records) const {
  return partitions_->Choose(records).scheduler.KernelTasks(records);
}

}  // namespace kiln
