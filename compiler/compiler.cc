#include "compiler/compiler.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/import.h"
#include "compiler/passes/simplify.h"
#include "compiler/plan_assembler.h"
#include "compiler/schedules.h"
#include "compiler/tuning/signature.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr double kLongestLaunchUs = 1e6;
constexpr size_t kMaxBodiesPerLaunch = 16;
// A body that takes longer than so many launches gains too little from sharing one.
constexpr double kLaunchesWorthSharing = 4;

// A body with its config chosen.
struct Choice {
  const ScheduledBody* scheduled = nullptr;
  const std::string* key = nullptr;
  Config config;
};

Choice Favourite(const Schedule& schedule, size_t index) {
  const ScheduledBody& scheduled = schedule.bodies()[index];
  return {&scheduled, &schedule.keys()[index], scheduled.favourite.config};
}

}  // namespace

struct Compilation::State {
  State(Graph graph, GpuInfo device, Precision precision, Chaining chaining)
      : gpu(std::move(device)),
        partition(PartitionGraph(std::move(graph), precision)),
        facts(partition, gpu),
        schedules(facts, chaining) {
    gpu.driver.clear();
  }

  PlanOutline EmptyOutline() const {
    return {.plan = {.compiler_version = kCompilerVersion,
                     .target = gpu,
                     .precision = partition.precision,
                     .flush = {facts.traits.flush_every}}};
  }

  Launch Emit(std::span<const Choice> choices) const {
    std::vector<ConfiguredBody> parts;
    for (const Choice& choice : choices) parts.push_back({&choice.scheduled->body, choice.config});
    return EmitLaunch(partition, parts, gpu);
  }

  // The body under a config that came from outside, if that is legal.
  std::optional<Choice> Reconfigure(Choice choice, const std::string& text) const {
    const std::optional<Config> config = ParseConfig(text);
    if (!config || !Pricer(facts).Accepts(choice.scheduled->stretch, *config)) return std::nullopt;
    choice.config = *config;
    return FitsLimits(Emit({&choice, 1}), gpu.limits) ? std::optional(choice) : std::nullopt;
  }

  GPUOperation Describe(std::span<const Choice> choices) const {
    GPUOperation operation = {.precision = partition.precision};
    std::set<std::string_view> origins = {""};
    for (const auto& [scheduled, key, config] : choices) {
      absl::StrAppend(&operation.description, operation.description.empty() ? "" : " & ",
                      kiln::Describe(partition.graph, scheduled->body), " [", ToString(config),
                      "]");
      operation.tuning_keys.push_back(*key);
      for (int i = scheduled->stretch.first; i <= scheduled->stretch.last; ++i) {
        operation.flops += facts.workloads[i].flops;
        for (const NodeId id : facts.dataflow.order[i]->nodes) {
          const std::string& origin = partition.graph[id].origin;
          if (origins.insert(origin).second) operation.nodes.push_back(origin);
        }
      }
    }
    return operation;
  }

  bool MayShareLaunch(std::span<const Choice> choices) const {
    uint64_t constant_bytes = 0;
    for (const Choice& choice : choices) {
      const auto [first, last] = choice.scheduled->stretch;
      for (int i = first; i <= last; ++i) constant_bytes += facts.workloads[i].constant_bytes;
    }
    return choices.size() <= kMaxBodiesPerLaunch && constant_bytes <= gpu.limits.buffer_bytes;
  }

  // Adds one launch for the independent bodies, or as many as the device's limits call for.
  absl::Status AddSteps(std::span<const Choice> choices, std::vector<Step>& steps) const {
    if (choices.empty()) return absl::OkStatus();
    if (choices.size() == 1 || MayShareLaunch(choices)) {
      Step step = {Emit(choices), Describe(choices)};
      if (FitsLimits(step.launch, gpu.limits)) {
        steps.push_back(std::move(step));
        return absl::OkStatus();
      }
      if (choices.size() == 1) return TooLarge(step);
    }
    KILN_RETURN_IF_ERROR(AddSteps(choices.first(choices.size() / 2), steps));
    return AddSteps(choices.subspan(choices.size() / 2), steps);
  }

  // The plan that runs the choices in this order. Short neighbours of one level share a launch.
  absl::StatusOr<std::string> Assemble(std::span<const Choice> choices, double longest_shared_us,
                                       uint32_t tuned_kernels) const {
    PlanOutline outline = EmptyOutline();
    outline.plan.tuned_kernels = tuned_kernels;
    std::vector<Choice> sharing;
    for (size_t i = 0; i < choices.size(); ++i) {
      const ScheduledBody& scheduled = *choices[i].scheduled;
      if (scheduled.favourite.microseconds < longest_shared_us) {
        sharing.push_back(choices[i]);
      } else {
        KILN_RETURN_IF_ERROR(AddSteps(choices.subspan(i, 1), outline.steps));
      }
      if (i + 1 == choices.size() || choices[i + 1].scheduled->level != scheduled.level) {
        KILN_RETURN_IF_ERROR(AddSteps(sharing, outline.steps));
        sharing.clear();
      }
    }
    outline.inputs = Expose(partition.graph.inputs(), partition.inputs);
    outline.outputs = Expose(partition.graph.outputs(), partition.outputs);
    return AssemblePlan(partition, std::move(outline));
  }

  std::vector<ExposedSlot> Expose(std::span<const Port> ports,
                                  std::span<const SlotId> slots) const {
    std::vector<ExposedSlot> exposed;
    for (size_t i = 0; i < ports.size(); ++i) {
      const Port& port = ports[i];
      exposed.push_back({slots[i], port.name, port.type, partition.graph[port.node].shape});
    }
    return exposed;
  }

  absl::Status TooLarge(const Step& step) const {
    const std::vector<std::string>& nodes = step.operation.nodes;
    return absl::ResourceExhaustedError(absl::StrCat(
        nodes.empty() ? "" : nodes.front() + ": ", "no form of ", step.operation.description,
        " fits this device: it needs ", step.launch.kernel.loop_iterations, " loop iterations and ",
        step.launch.kernel.shared_bytes, " bytes of shared memory"));
  }

  GpuInfo gpu;
  const Partition partition;
  const PricingFacts facts;
  const Schedules schedules;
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
  return Create(std::move(graph), gpu, options.precision);
}

absl::StatusOr<Compilation> Compilation::Create(Graph graph, const GpuInfo& gpu,
                                                Precision precision, Chaining chaining) {
  KILN_RETURN_IF_ERROR(Validate(gpu));
  KILN_ASSIGN_OR_RETURN(Graph simple, Simplify(std::move(graph)));
  return Compilation(std::make_shared<const State>(std::move(simple), gpu, precision, chaining));
}

const GpuInfo& Compilation::gpu() const { return state_->gpu; }

absl::StatusOr<std::string> Compilation::BuildPlan(const TuningRecords& records) const {
  const State& state = *state_;
  const Schedule& schedule = state.schedules.Choose(records);
  std::vector<Choice> choices;
  uint32_t tuned_kernels = 0;
  for (size_t i = 0; i < schedule.bodies().size(); ++i) {
    const Choice favourite = Favourite(schedule, i);
    const auto record = records.find(*favourite.key);
    const auto tuned =
        record == records.end() ? std::nullopt : state.Reconfigure(favourite, record->second);
    if (tuned) ++tuned_kernels;
    choices.push_back(tuned.value_or(favourite));
  }

  const double launch_us = state.schedules.LaunchMicroseconds(records);
  absl::StatusOr<std::string> file =
      state.Assemble(choices, kLaunchesWorthSharing * launch_us, tuned_kernels);
  if (!absl::IsResourceExhausted(file.status())) return file;
  // Level by level, parallel branches hold their memory at once. One after another they may fit.
  std::ranges::sort(choices, {}, [](const Choice& each) { return each.scheduled->stretch.first; });
  return state.Assemble(choices, /*longest_shared_us=*/0, tuned_kernels);
}

TuningTask Compilation::CutsTask(const TuningRecords& records) const {
  return state_->schedules.Task(records);
}

std::string Compilation::CutsKey() const { return state_->schedules.Key(); }

std::vector<TuningTask> Compilation::TuningTasks(const TuningRecords& records) const {
  return state_->schedules.Choose(records).Tasks();
}

absl::StatusOr<std::string> Compilation::BuildTrial(const std::string& key,
                                                    std::span<const std::string> configs,
                                                    const TuningRecords& records) const {
  const State& state = *state_;
  const Schedule& schedule = state.schedules.Choose(records);
  const size_t index = std::ranges::find(schedule.keys(), key) - schedule.keys().begin();
  if (index == schedule.keys().size()) return absl::NotFoundError("the model has no kernel " + key);

  const Choice favourite = Favourite(schedule, index);
  Config plain = favourite.config;
  std::ranges::fill(plain.tiles, Tile());
  std::vector<Choice> choices = {state.Reconfigure(favourite, ToString(plain)).value_or(favourite)};
  for (const std::string& config : configs) {
    const std::optional<Choice> choice = state.Reconfigure(favourite, config);
    if (!choice) return absl::InvalidArgumentError(config + " is no config of kernel " + key);
    choices.push_back(*choice);
  }
  PlanOutline outline = state.EmptyOutline();
  for (const Choice& choice : choices) {
    KILN_RETURN_IF_ERROR(state.AddSteps({&choice, 1}, outline.steps));
  }

  // Whether written, for each slot. A config may leave out a read whose value it never needs.
  std::map<SlotId, bool> used;
  for (const Step& step : outline.steps) {
    for (size_t i = 0; i < step.launch.slots.size(); ++i) {
      used[step.launch.slots[i]] = step.launch.is_written[i];
    }
  }
  for (const auto& [id, is_written] : used) {
    const Slot& slot = state.partition[id];
    if (slot.buffer == BufferRole::kConstants) continue;
    (is_written ? outline.outputs : outline.inputs)
        .push_back({id, absl::StrCat("tensor ", id.index), slot.storage, slot.extents});
  }
  return AssemblePlan(state.partition, std::move(outline));
}

}  // namespace kiln
