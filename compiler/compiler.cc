#include "compiler/compiler.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "compiler/assemble/launches.h"
#include "compiler/assemble/linker.h"
#include "compiler/import/buckets.h"
#include "compiler/import/import.h"
#include "compiler/partition/node_traits.h"
#include "compiler/passes/embeddings.h"
#include "compiler/passes/join_projections.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/winograd.h"
#include "compiler/proof/kernel_check.h"
#include "compiler/schedule/scheduler.h"
#include "compiler/target/storage_types.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

CutPolicy CutPolicyOf(const InferenceOptions& options) {
  if (PutsMemoryBeforeLatency(options)) return CutPolicy::kLeastMemory;
  return options.usage == Usage::kFastSingleAnswer ? CutPolicy::kEverywhere : CutPolicy::kLeastTime;
}

ByteOrder ByteOrderFor(const GpuInfo& gpu) {
  const auto multiplies_bytes = [](const MatrixInstruction& each) {
    return each.factors == Factors::kBytes;
  };
  if (std::ranges::any_of(MatrixInstructionsOf(gpu), multiplies_bytes))
    return ByteOrder::kByColumns;
  const bool has_dot_products = gpu.backend == Backend::kVulkan && gpu.features.has_dot_products;
  return has_dot_products ? ByteOrder::kByWords : ByteOrder::kAsNode;
}

// Large products reach about four fifths of a GPU's arithmetic, and half of its caches' bandwidth.
WinogradPrices WinogradPricesOf(const GpuTraits& traits) {
  const double cycles_per_us = traits.units * traits.gigahertz * 1000;
  return {.multiply_add_us = 1 / (0.8 * traits.multiply_adds_per_cycle * cycles_per_us),
          .byte_us = 1 / (0.5 * traits.bytes_per_cycle * cycles_per_us),
          .launch_us = traits.launch_us};
}

// The model for one storage type, and the steps from there to a plan.
struct Partitioned {
  Partitioned(const Graph& graph, const PartitionOptions& options, const GpuInfo& gpu,
              CutPolicy cuts, KeptBytes& kept)
      : partition(PartitionGraph(graph, options)),
        scheduler(partition, gpu, cuts),
        constants(partition, kept) {}

  absl::StatusOr<AssembledPlan> ScheduleAndAssemble(const TuningRecords& records) const {
    return AssembleSchedule(scheduler.facts(), constants, scheduler.Run(records));
  }

  const Partition partition;
  const Scheduler scheduler;
  const PackedConstants constants;
};

// One entry point, simplified. Each storage type has a partition of its own, which is made when it
// is first needed.
struct EntryGraph {
  Graph graph;
  PartitionOptions options;
  mutable std::map<StorageType, Partitioned> made;
};

void AddAliases(const EntryPointRequest& request, Plan& plan) {
  const auto add = [](const std::vector<std::string>& aliases, std::vector<IoDefinition>& ports) {
    for (size_t i = 0; i < std::min(aliases.size(), ports.size()); ++i) ports[i].alias = aliases[i];
  };
  add(request.signature.input_aliases, plan.inputs);
  if (request.options.import.outputs.empty()) add(request.signature.output_aliases, plan.outputs);
}

absl::Status WriteAssembled(const Plan& plan, std::span<const PackedConstant* const> constants,
                            const ByteSink& sink) {
  std::vector<Digest> digests;
  for (const PackedConstant* constant : constants) digests.push_back(constant->digest());
  const auto write = [&](size_t index, const ByteSink& to) { return constants[index]->Write(to); };
  return WritePlan(plan, digests, write, sink);
}

// A failure of the first entry point is the model's.
absl::Status NamingSignature(const absl::Status& status, const EntryPointRequest& request,
                             size_t index) {
  if (index == 0 || !request.is_required) return status;
  return Annotate(status, "signature '" + request.signature.name + "'");
}

}  // namespace

class Compilation::Partitions {
 public:
  static absl::StatusOr<std::shared_ptr<Partitions>> Create(const GpuInfo& gpu,
                                                            const InferenceOptions& options,
                                                            std::optional<CutPolicy> cuts) {
    KILN_RETURN_IF_ERROR(Validate(gpu));
    KILN_RETURN_IF_ERROR(Validate(options));
    auto partitions = std::make_shared<Partitions>();
    partitions->gpu = gpu;
    partitions->gpu.driver.clear();
    partitions->cuts_ = cuts.value_or(CutPolicyOf(options));
    KILN_ASSIGN_OR_RETURN(partitions->storage_types, ListStorageTypes(gpu, options));
    return partitions;
  }

  // Fails only if the entry point is required.
  absl::Status Add(EntryPointRequest request, absl::StatusOr<Graph> graph) {
    request.status = graph.ok() ? AddGraph(*std::move(graph), request.options) : graph.status();
    if (request.is_required) {
      KILN_RETURN_IF_ERROR(NamingSignature(request.status, request, requests_.size()));
    }
    requests_.push_back(std::move(request));
    return absl::OkStatus();
  }

  const Partitioned& With(const EntryGraph& entry, StorageType type) const {
    const std::lock_guard lock(mutex_);
    PartitionOptions options = entry.options;
    options.storage = type;
    return entry.made.try_emplace(type, entry.graph, options, gpu, cuts_, kept_).first->second;
  }

  std::string StorageKey() const {
    return "storage-" + With(graphs.front(), storage_types[0]).scheduler.digest();
  }

  // One for each graph.
  std::vector<const Partitioned*> Choose(const TuningRecords& records) const {
    const auto record = records.empty() ? records.end() : records.find(StorageKey());
    StorageType chosen = storage_types[0];
    for (const StorageType type : storage_types) {
      if (record != records.end() && record->second.config == Name(type)) chosen = type;
    }
    std::vector<const Partitioned*> models;
    for (const EntryGraph& graph : graphs) models.push_back(&With(graph, chosen));
    return models;
  }

  // One for each entry point.
  std::vector<UnlinkedEntryPoint> Assemble(const TuningRecords& records) const {
    const std::vector<const Partitioned*> models = Choose(records);
    auto model = models.begin();
    std::vector<UnlinkedEntryPoint> entries;
    for (const EntryPointRequest& request : requests_) {
      absl::StatusOr<AssembledPlan> assembled =
          request.status.ok() ? (*model++)->ScheduleAndAssemble(records) : request.status;
      if (assembled.ok()) {
        AddAliases(request, assembled->plan);
        if (const auto& step = request.options.import.step) assembled->plan.context = step->context;
      } else {
        assembled = NamingSignature(assembled.status(), request, entries.size());
      }
      entries.push_back(
          {request.signature.name, request.is_required, std::move(assembled), request.bucket_of});
    }
    return entries;
  }

  bool HasGraph(size_t entry_point) const { return requests_[entry_point].status.ok(); }

  GpuInfo gpu;
  std::vector<StorageType> storage_types;
  // Of the entry points that have one, in order. There is at least one.
  std::deque<EntryGraph> graphs;

 private:
  absl::Status AddGraph(Graph graph, const CompileOptions& asked) {
    const InferenceOptions& inference = asked.inference;
    PartitionOptions options = {.precision = PrecisionOf(inference),
                                .usage = inference.usage,
                                .limits = gpu.limits,
                                .has_half_arithmetic = TraitsOf(gpu).has_half_arithmetic,
                                .byte_order = ByteOrderFor(gpu)};
    KILN_ASSIGN_OR_RETURN(options.ports, ApplyIoFormats(inference, gpu.backend, graph));
    KILN_ASSIGN_OR_RETURN(graph, Simplify(std::move(graph)));
    KILN_RETURN_IF_ERROR(CheckIndexable(graph, gpu.limits));
    if (asked.import.step && asked.import.step->takes_tokens()) {
      KILN_ASSIGN_OR_RETURN(graph, TransposeEmbeddings(std::move(graph)));
      KILN_ASSIGN_OR_RETURN(graph, JoinAllProjections(std::move(graph)));
    } else {
      const std::vector<Attention> attentions = FindFittingAttentions(graph, gpu.limits);
      KILN_ASSIGN_OR_RETURN(graph, JoinProjections(std::move(graph), attentions));
    }
    if (options.precision == Precision::kF32 && !PutsMemoryBeforeLatency(inference)) {
      graph = WithWinogradIfItFits(std::move(graph), options);
    }
    graphs.push_back({std::move(graph), std::move(options)});
    return absl::OkStatus();
  }

  // Its transformed tensors and weights may pass a limit that the model keeps.
  Graph WithWinogradIfItFits(Graph graph, PartitionOptions options) const {
    absl::StatusOr<Graph> transformed = ApplyWinograd(graph, WinogradPricesOf(TraitsOf(gpu)));
    if (!transformed.ok() || transformed->size() == graph.size()) return graph;
    options.storage = storage_types[0];
    const bool fits =
        Partitioned(*transformed, options, gpu, cuts_, kept_).ScheduleAndAssemble({}).ok();
    return fits ? *std::move(transformed) : std::move(graph);
  }

  CutPolicy cuts_ = CutPolicy::kLeastTime;
  mutable KeptBytes kept_;
  mutable std::mutex mutex_;
  std::vector<EntryPointRequest> requests_;
};

absl::StatusOr<std::string> Compile(std::string_view model, const GpuInfo& gpu,
                                    const CompileOptions& options, const TuningRecords& records) {
  KILN_ASSIGN_OR_RETURN(const Compilation compilation,
                        Compilation::Create({nullptr, model}, gpu, options));
  return compilation.BuildPlan(records);
}

absl::StatusOr<Compilation> Compilation::Create(SharedBytes model, const GpuInfo& gpu,
                                                const CompileOptions& options) {
  KILN_ASSIGN_OR_RETURN(const auto requests, ListEntryPointRequests(model.view(), options));
  KILN_ASSIGN_OR_RETURN(auto partitions, Partitions::Create(gpu, options.inference, std::nullopt));
  std::vector<std::pair<EntryPointRequest, Graph>> buckets;
  for (uint32_t i = 0; i < requests.size(); ++i) {
    const absl::StatusOr<Graph> whole = ImportEntryPoint(model, requests[i]);
    KILN_RETURN_IF_ERROR(partitions->Add(requests[i], whole));
    if (!partitions->HasGraph(i)) continue;
    for (EntryPointRequest& request : ListBuckets(requests[i], *whole)) {
      request.bucket_of = i;
      absl::StatusOr<Graph> bucket = ImportEntryPoint(model, request);
      if (bucket.ok() && CanStandIn(*bucket, *whole))
        buckets.emplace_back(request, *std::move(bucket));
    }
  }
  for (auto& [request, graph] : buckets) {
    KILN_RETURN_IF_ERROR(partitions->Add(std::move(request), std::move(graph)));
  }
  return Compilation(std::move(partitions));
}

absl::StatusOr<Compilation> Compilation::Create(Graph graph, const GpuInfo& gpu,
                                                const InferenceOptions& options,
                                                std::optional<CutPolicy> cuts) {
  KILN_ASSIGN_OR_RETURN(auto partitions, Partitions::Create(gpu, options, cuts));
  KILN_RETURN_IF_ERROR(
      partitions->Add({.options = {.inference = options}, .is_required = true}, std::move(graph)));
  return Compilation(std::move(partitions));
}

const GpuInfo& Compilation::gpu() const { return partitions_->gpu; }

size_t Compilation::graph_count() const { return partitions_->graphs.size(); }

absl::Status Compilation::WritePlan(const TuningRecords& records, const ByteSink& sink) const {
  // Hashing a model's weights takes as long as choosing its kernels.
  const std::jthread hasher([models = partitions_->Choose(records)](const std::stop_token& stop) {
    for (const Partitioned* model : models) model->constants.HashAll(stop);
  });
  KILN_ASSIGN_OR_RETURN(const LinkedPlan linked, LinkPlans(partitions_->Assemble(records)));
  return WriteAssembled(linked.plan, linked.constants, sink);
}

absl::StatusOr<std::string> Compilation::BuildPlan(const TuningRecords& records) const {
  std::string file;
  KILN_RETURN_IF_ERROR(WritePlan(records, AppendingTo(file)));
  return file;
}

absl::StatusOr<Plan> Compilation::PlanWithoutConstants() const {
  KILN_ASSIGN_OR_RETURN(LinkedPlan linked, LinkPlans(partitions_->Assemble({})));
  linked.plan.constants.clear();
  return std::move(linked.plan);
}

absl::StatusOr<std::string> Compilation::BuildKernelCheck(const TuningRecords& records) const {
  const std::vector<UnlinkedEntryPoint> unlinked = partitions_->Assemble(records);
  KILN_ASSIGN_OR_RETURN(const LinkedPlan linked, LinkPlans(unlinked));
  const std::vector<EntryPoint> entries = EntryPointsOf(linked.plan);
  const std::vector<const Partitioned*> models = partitions_->Choose(records);
  auto next_model = models.begin();
  std::vector<CheckedEntryPoint> checked;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!partitions_->HasGraph(i)) continue;
    const Partition& partition = (*next_model++)->partition;
    if (entries[i].refusal.empty())
      checked.push_back({&partition, unlinked[i].assembled->contents});
  }
  return kiln::BuildKernelCheck(JoinEntryPoints(linked.plan), checked);
}

absl::Status Compilation::WriteTrial(const std::string& key, std::span<const std::string> configs,
                                     const TuningRecords& records, const ByteSink& sink) const {
  absl::Status failure;
  for (const Partitioned* model : partitions_->Choose(records)) {
    const auto bodies = model->scheduler.ListTrialBodies(key, configs, records);
    failure.Update(bodies.status());
    if (!bodies.ok()) continue;
    KILN_ASSIGN_OR_RETURN(const AssembledPlan trial,
                          AssembleTrial(model->scheduler.facts(), model->constants, *bodies));
    return WriteAssembled(trial.plan, trial.constants, sink);
  }
  return failure;
}

TuningTask Compilation::StorageTask() const {
  TuningTask task = {
      .key = partitions_->StorageKey(), .description = "storage", .whole_plans = true};
  for (const StorageType type : partitions_->storage_types) {
    const auto has_moved = [&](const Slot& slot) { return !slot.is_callers && slot.type == type; };
    const auto differs = [&](const EntryGraph& graph) {
      return std::ranges::any_of(partitions_->With(graph, type).partition.slots, has_moved);
    };
    if (task.configs.empty() || std::ranges::any_of(partitions_->graphs, differs)) {
      task.configs.push_back(Name(type));
    }
  }
  return task;
}

TuningTask Compilation::CutsTask(const TuningRecords& records, size_t graph) const {
  return partitions_->Choose(records)[graph]->scheduler.CutsTask(records);
}

std::string Compilation::CutsKey(const TuningRecords& records, size_t graph) const {
  return partitions_->Choose(records)[graph]->scheduler.CutsKey();
}

std::vector<TuningTask> Compilation::KernelTasks(const TuningRecords& records) const {
  std::vector<TuningTask> tasks;
  for (const Partitioned* model : partitions_->Choose(records)) {
    model->scheduler.AddKernelTasks(records, tasks);
  }
  std::ranges::stable_sort(tasks, std::greater(), &TuningTask::estimated_us);
  return tasks;
}

}  // namespace kiln
