#include "compiler/assemble/launches.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/schedule/signature.h"
#include "compiler/version.h"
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

PlanOutline EmptyOutline(const PricingFacts& facts) {
  return {.plan = {.compiler_version = kCompilerVersion,
                   .target = facts.gpu,
                   .precision = facts.partition.options.precision,
                   .flush = facts.traits.flush,
                   .storage = facts.partition.options.storage}};
}

Step EmitStep(const PricingFacts& facts, std::span<const ScheduledBody> bodies) {
  const Partition& partition = facts.partition;
  Step step = {.operation = {.precision = partition.options.precision}};
  GPUOperation& operation = step.operation;
  std::vector<ConfiguredBody> parts;
  std::set<std::string_view> origins = {""};
  for (const auto& [cut, config] : bodies) {
    parts.push_back({&cut->body, config});
    step.bodies.push_back(&cut->body);
    absl::StrAppend(&operation.description, operation.description.empty() ? "" : " & ",
                    Describe(partition.graph, cut->body), " [", ToString(config), "]");
    operation.tuning_keys.push_back(cut->key);
    for (int i = cut->range.first; i <= cut->range.last; ++i) {
      operation.flops += facts.workloads[i].flops;
      for (const NodeId id : facts.dataflow.order[i]->nodes) {
        const std::string& origin = partition.graph[id].origin;
        if (origins.insert(origin).second) operation.nodes.push_back(origin);
      }
    }
  }
  step.launch = EmitLaunch(partition, parts, facts.gpu);
  return step;
}

bool MayShareLaunch(const PricingFacts& facts, std::span<const ScheduledBody> bodies) {
  uint64_t constant_bytes = 0;
  for (const ScheduledBody& body : bodies) {
    const auto [first, last] = body.cut->range;
    for (int i = first; i <= last; ++i) constant_bytes += facts.workloads[i].constant_bytes;
  }
  return bodies.size() <= kMaxBodiesPerLaunch && constant_bytes <= facts.gpu.limits.buffer_bytes;
}

// Adds one launch for the independent bodies, or as many as the device's limits call for.
absl::Status AddSteps(const PricingFacts& facts, std::span<const ScheduledBody> bodies,
                      PlanOutline& outline) {
  if (bodies.empty()) return absl::OkStatus();
  if (bodies.size() == 1 || MayShareLaunch(facts, bodies)) {
    Step step = EmitStep(facts, bodies);
    if (FitsLimits(step.launch, facts.gpu)) {
      outline.steps.push_back(std::move(step));
      return absl::OkStatus();
    }
    if (bodies.size() == 1) return TooLarge(step);
  }
  KILN_RETURN_IF_ERROR(AddSteps(facts, bodies.first(bodies.size() / 2), outline));
  return AddSteps(facts, bodies.subspan(bodies.size() / 2), outline);
}

// The plan that runs the bodies in this order. Short neighbours of one level share a launch.
absl::StatusOr<AssembledPlan> AssembleInOrder(const PricingFacts& facts,
                                              const PackedConstants& constants,
                                              const Schedule& schedule, double longest_shared_us) {
  const std::span<const ScheduledBody> bodies = schedule.bodies;
  PlanOutline outline = EmptyOutline(facts);
  std::vector<ScheduledBody> sharing;
  for (size_t i = 0; i < bodies.size(); ++i) {
    const CutBody& cut = *bodies[i].cut;
    if (cut.favourite.microseconds < longest_shared_us && !bodies[i].config.block) {
      sharing.push_back(bodies[i]);
    } else {
      KILN_RETURN_IF_ERROR(AddSteps(facts, bodies.subspan(i, 1), outline));
    }
    if (i + 1 == bodies.size() || bodies[i + 1].cut->level != cut.level) {
      KILN_RETURN_IF_ERROR(AddSteps(facts, sharing, outline));
      sharing.clear();
    }
  }
  const Partition& partition = facts.partition;
  const Graph& graph = partition.graph;
  outline.inputs = Expose(graph, graph.inputs(), partition.options.ports.inputs, partition.inputs);
  outline.outputs =
      Expose(graph, graph.outputs(), partition.options.ports.outputs, partition.outputs);
  outline.is_whole_model = true;
  outline.plan.tuned_kernels = schedule.tuned_bodies;
  return AssemblePlan(partition, constants, std::move(outline));
}

}  // namespace

// Level by level, parallel branches share launches but hold their memory at once. One after another
// they may take less.
absl::StatusOr<AssembledPlan> AssembleSchedule(const PricingFacts& facts,
                                               const PackedConstants& constants,
                                               Schedule schedule) {
  absl::StatusOr<AssembledPlan> by_level =
      AssembleInOrder(facts, constants, schedule, kLaunchesWorthSharing * schedule.launch_us);
  if (by_level.ok() ? schedule.policy != CutPolicy::kLeastMemory
                    : !absl::IsResourceExhausted(by_level.status())) {
    return by_level;
  }
  std::ranges::sort(schedule.bodies, {},
                    [](const ScheduledBody& body) { return body.cut->range.first; });
  absl::StatusOr<AssembledPlan> in_turn =
      AssembleInOrder(facts, constants, schedule, /*longest_shared_us=*/0);
  if (by_level.ok() && (!in_turn.ok() || BufferBytes(by_level->plan, BufferRole::kArena) <=
                                             BufferBytes(in_turn->plan, BufferRole::kArena))) {
    return by_level;
  }
  return in_turn;
}

absl::StatusOr<AssembledPlan> AssembleTrial(const PricingFacts& facts,
                                            const PackedConstants& constants,
                                            std::span<const ScheduledBody> bodies) {
  PlanOutline outline = EmptyOutline(facts);
  for (const ScheduledBody& body : bodies)
    KILN_RETURN_IF_ERROR(AddSteps(facts, {&body, 1}, outline));
  // Whether written, for each slot. A config may leave out a read whose value it never needs.
  std::map<SlotId, bool> used;
  for (const Step& step : outline.steps) {
    for (size_t i = 0; i < step.launch.slots.size(); ++i) {
      used[step.launch.slots[i]] = step.launch.is_written[i];
    }
  }
  for (const auto& [id, is_written] : used) {
    const Slot& slot = facts.partition[id];
    if (slot.buffer == BufferRole::kConstants) continue;
    (is_written ? outline.outputs : outline.inputs)
        .push_back({id, absl::StrCat("tensor ", id.index), slot.extents, {.type = slot.storage}});
  }
  return AssemblePlan(facts.partition, constants, std::move(outline));
}

}  // namespace kiln
