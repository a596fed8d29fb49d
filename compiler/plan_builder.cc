#include "compiler/plan_builder.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/tuning/signature.h"
#include "plan_format/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr size_t kMaxBodiesPerLaunch = 16;
// A body that takes longer than so many launches gains too little from sharing one.
constexpr double kLaunchesWorthSharing = 4;

std::vector<ExposedSlot> Expose(const Graph& graph, std::span<const Port> ports,
                                std::span<const PortForm> forms, std::span<const SlotId> slots) {
  std::vector<ExposedSlot> exposed;
  for (size_t i = 0; i < ports.size(); ++i) {
    exposed.push_back({slots[i], ports[i].name, graph[ports[i].node].shape, forms[i]});
  }
  return exposed;
}

absl::Status TooLarge(const Step& step) {
  const std::vector<std::string>& nodes = step.operation.nodes;
  return absl::ResourceExhaustedError(absl::StrCat(
      nodes.empty() ? "" : nodes.front() + ": ", "no form of ", step.operation.description,
      " fits this device: it needs ", step.launch.kernel.loop_iterations, " loop iterations, ",
      step.launch.kernel.shared_bytes, " bytes of shared memory and ", step.launch.bindings.size(),
      " bindings"));
}

}  // namespace

PlanBuilder::PlanBuilder(Partition partition, const GpuInfo& gpu, CutPolicy policy)
    : gpu_(gpu),
      policy_(policy),
      partition_(std::move(partition)),
      constants_(partition_),
      facts_(partition_, gpu),
      schedules_(facts_, policy) {}

absl::StatusOr<std::string> PlanBuilder::BuildPlan(const TuningRecords& records) const {
  KILN_ASSIGN_OR_RETURN(const Built built, Build(records));
  return EncodePlan(built.plan, built.constant_digests);
}

absl::StatusOr<std::string> PlanBuilder::BuildKernelCheck(const TuningRecords& records) const {
  KILN_ASSIGN_OR_RETURN(const Built built, Build(records));
  return kiln::BuildKernelCheck(partition_, built.plan, built.contents);
}

absl::StatusOr<PlanBuilder::Built> PlanBuilder::Build(const TuningRecords& records) const {
  const std::jthread packer = constants_.PackAhead();
  const Schedule& schedule = schedules_.Choose(records);
  std::vector<Choice> choices;
  uint32_t tuned_kernels = 0;
  for (size_t i = 0; i < schedule.bodies().size(); ++i) {
    const Choice favourite = Favourite(schedule, i);
    const auto record = records.find(*favourite.key);
    const bool is_exact = record != records.end();
    const std::string* config = is_exact ? &record->second : schedule.FindNearRecord(i, records);
    const auto tuned = config == nullptr ? std::nullopt : Reconfigure(favourite, *config);
    if (tuned && is_exact) ++tuned_kernels;
    choices.push_back(tuned.value_or(favourite));
  }
  KILN_ASSIGN_OR_RETURN(
      Built built, AssembleInBestOrder(std::move(choices), schedules_.LaunchMicroseconds(records)));
  built.plan.tuned_kernels = tuned_kernels;
  return built;
}

absl::StatusOr<std::string> PlanBuilder::BuildTrial(const std::string& key,
                                                    std::span<const std::string> configs,
                                                    const TuningRecords& records) const {
  const Schedule& schedule = schedules_.Choose(records);
  const size_t index = std::ranges::find(schedule.keys(), key) - schedule.keys().begin();
  if (index == schedule.keys().size()) return absl::NotFoundError("the model has no kernel " + key);

  const Choice favourite = Favourite(schedule, index);
  Config plain = favourite.config;
  std::ranges::fill(plain.tiles, Tile());
  std::vector<Choice> choices = {Reconfigure(favourite, ToString(plain)).value_or(favourite)};
  for (const std::string& config : configs) {
    const std::optional<Choice> choice = Reconfigure(favourite, config);
    if (!choice) return absl::InvalidArgumentError(config + " is no config of kernel " + key);
    choices.push_back(*choice);
  }
  Outline outline = EmptyOutline();
  for (const Choice& choice : choices) KILN_RETURN_IF_ERROR(AddSteps({&choice, 1}, outline));

  // Whether written, for each slot. A config may leave out a read whose value it never needs.
  std::map<SlotId, bool> used;
  for (const Step& step : outline.steps) {
    for (size_t i = 0; i < step.launch.slots.size(); ++i) {
      used[step.launch.slots[i]] = step.launch.is_written[i];
    }
  }
  for (const auto& [id, is_written] : used) {
    const Slot& slot = partition_[id];
    if (slot.buffer == BufferRole::kConstants) continue;
    (is_written ? outline.outputs : outline.inputs)
        .push_back({id, absl::StrCat("tensor ", id.index), slot.extents, {.type = slot.storage}});
  }
  KILN_ASSIGN_OR_RETURN(const AssembledPlan trial,
                        AssemblePlan(partition_, constants_, std::move(outline)));
  return EncodePlan(trial.plan, trial.constant_digests);
}

PlanBuilder::Choice PlanBuilder::Favourite(const Schedule& schedule, size_t index) {
  const ScheduledBody& scheduled = schedule.bodies()[index];
  return {&scheduled, &schedule.keys()[index], scheduled.favourite.config};
}

std::optional<PlanBuilder::Choice> PlanBuilder::Reconfigure(Choice choice,
                                                            const std::string& text) const {
  const std::optional<Config> config = ParseConfig(text);
  if (!config || !Pricer(facts_).Accepts(choice.scheduled->stretch, *config)) return std::nullopt;
  choice.config = *config;
  return FitsLimits(Emit({&choice, 1}), gpu_.limits) ? std::optional(choice) : std::nullopt;
}

PlanBuilder::Outline PlanBuilder::EmptyOutline() const {
  return {{.plan = {.compiler_version = kCompilerVersion,
                    .target = gpu_,
                    .precision = partition_.options.precision,
                    .flush = facts_.traits.flush,
                    .storage = partition_.options.storage}}};
}

Launch PlanBuilder::Emit(std::span<const Choice> choices) const {
  std::vector<ConfiguredBody> parts;
  for (const Choice& choice : choices) parts.push_back({&choice.scheduled->body, choice.config});
  return EmitLaunch(partition_, parts, gpu_);
}

GPUOperation PlanBuilder::Describe(std::span<const Choice> choices) const {
  GPUOperation operation = {.precision = partition_.options.precision};
  std::set<std::string_view> origins = {""};
  for (const auto& [scheduled, key, config] : choices) {
    absl::StrAppend(&operation.description, operation.description.empty() ? "" : " & ",
                    kiln::Describe(partition_.graph, scheduled->body), " [", ToString(config), "]");
    operation.tuning_keys.push_back(*key);
    for (int i = scheduled->stretch.first; i <= scheduled->stretch.last; ++i) {
      operation.flops += facts_.workloads[i].flops;
      for (const NodeId id : facts_.dataflow.order[i]->nodes) {
        const std::string& origin = partition_.graph[id].origin;
        if (origins.insert(origin).second) operation.nodes.push_back(origin);
      }
    }
  }
  return operation;
}

bool PlanBuilder::MayShareLaunch(std::span<const Choice> choices) const {
  uint64_t constant_bytes = 0;
  for (const Choice& choice : choices) {
    const auto [first, last] = choice.scheduled->stretch;
    for (int i = first; i <= last; ++i) constant_bytes += facts_.workloads[i].constant_bytes;
  }
  return choices.size() <= kMaxBodiesPerLaunch && constant_bytes <= gpu_.limits.buffer_bytes;
}

absl::Status PlanBuilder::AddSteps(std::span<const Choice> choices, Outline& outline) const {
  if (choices.empty()) return absl::OkStatus();
  if (choices.size() == 1 || MayShareLaunch(choices)) {
    Step step = {Emit(choices), Describe(choices)};
    if (FitsLimits(step.launch, gpu_.limits)) {
      OperationContents& contents = outline.contents.emplace_back();
      for (const Choice& choice : choices) contents.bodies.push_back(&choice.scheduled->body);
      for (size_t i = 0; i < step.launch.slots.size(); ++i) {
        (step.launch.is_written[i] ? contents.writes : contents.reads)
            .push_back(step.launch.slots[i]);
      }
      outline.steps.push_back(std::move(step));
      return absl::OkStatus();
    }
    if (choices.size() == 1) return TooLarge(step);
  }
  KILN_RETURN_IF_ERROR(AddSteps(choices.first(choices.size() / 2), outline));
  return AddSteps(choices.subspan(choices.size() / 2), outline);
}

absl::StatusOr<PlanBuilder::Built> PlanBuilder::Assemble(std::span<const Choice> choices,
                                                         double longest_shared_us) const {
  Outline outline = EmptyOutline();
  std::vector<Choice> sharing;
  for (size_t i = 0; i < choices.size(); ++i) {
    const ScheduledBody& scheduled = *choices[i].scheduled;
    if (scheduled.favourite.microseconds < longest_shared_us) {
      sharing.push_back(choices[i]);
    } else {
      KILN_RETURN_IF_ERROR(AddSteps(choices.subspan(i, 1), outline));
    }
    if (i + 1 == choices.size() || choices[i + 1].scheduled->level != scheduled.level) {
      KILN_RETURN_IF_ERROR(AddSteps(sharing, outline));
      sharing.clear();
    }
  }
  const Graph& graph = partition_.graph;
  const PortForms& forms = partition_.options.ports;
  outline.inputs = Expose(graph, graph.inputs(), forms.inputs, partition_.inputs);
  outline.outputs = Expose(graph, graph.outputs(), forms.outputs, partition_.outputs);
  std::vector<OperationContents> contents = std::move(outline.contents);
  KILN_ASSIGN_OR_RETURN(AssembledPlan assembled,
                        AssemblePlan(partition_, constants_, std::move(outline)));
  return Built{std::move(assembled), std::move(contents)};
}

// Level by level, parallel branches share launches but hold their memory at once. One after another
// they may take less.
absl::StatusOr<PlanBuilder::Built> PlanBuilder::AssembleInBestOrder(std::vector<Choice> choices,
                                                                    double launch_us) const {
  absl::StatusOr<Built> by_level = Assemble(choices, kLaunchesWorthSharing * launch_us);
  if (by_level.ok() ? policy_ != CutPolicy::kLeastMemory
                    : !absl::IsResourceExhausted(by_level.status())) {
    return by_level;
  }
  std::ranges::sort(choices, {}, [](const Choice& each) { return each.scheduled->stretch.first; });
  absl::StatusOr<Built> in_turn = Assemble(choices, /*longest_shared_us=*/0);
  if (by_level.ok() && (!in_turn.ok() || BufferBytes(by_level->plan, BufferRole::kArena) <=
                                             BufferBytes(in_turn->plan, BufferRole::kArena))) {
    return by_level;
  }
  return in_turn;
}

}  // namespace kiln
