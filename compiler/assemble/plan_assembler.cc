#include "compiler/assemble/plan_assembler.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "compiler/assemble/constant_pool.h"
#include "compiler/assemble/image_planner.h"
#include "compiler/codegen/spirv.h"
#include "compiler/graph/index.h"
#include "compiler/partition/arena_planner.h"
#include "plan_format/plan/verifier.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

class Assembler {
 public:
  Assembler(const Partition& partition, const PackedConstants& constants, PlanOutline outline)
      : partition_(partition),
        outline_(std::move(outline)),
        plan_(outline_.plan),
        constants_(partition, constants, plan_) {}

  absl::StatusOr<AssembledPlan> Assemble() {
    if (outline_.is_whole_model) AddLoops();
    for (const BufferRole role : {BufferRole::kArena, BufferRole::kInputs, BufferRole::kOutputs}) {
      PlaceSlots(role);
    }
    PlaceCaches();
    for (const ExposedSlot& input : outline_.inputs) plan_.inputs.push_back(Define(input));
    for (const ExposedSlot& output : outline_.outputs) plan_.outputs.push_back(Define(output));
    if (outline_.is_whole_model && partition_.verdicts) {
      plan_.checks = {regions_[*partition_.verdicts], partition_.graph.checks()->messages};
    }
    if (outline_.is_whole_model) DefineDimensions();
    for (size_t i = 0; i < plan_.loops.size(); ++i) {
      const std::optional<SlotId> condition = partition_.loops[i].condition;
      if (condition) plan_.loops[i].condition = regions_[*condition];
    }
    for (Step& step : outline_.steps) AddOperation(step);
    for (Kernel& kernel : plan_.kernels) {
      KILN_ASSIGN_OR_RETURN(kernel, ForBackend(std::move(kernel), plan_.target.backend));
    }

    const uint64_t limit = plan_.target.limits.buffer_bytes;
    for (const Buffer& buffer : plan_.buffers) {
      if (buffer.size <= limit) continue;
      constexpr std::array kContents = {"intermediate tensors", "weights of one layer", "inputs",
                                        "outputs", "keys and values of one layer"};
      return absl::ResourceExhaustedError(
          absl::StrCat("the ", kContents[static_cast<int>(buffer.role)], " need ", buffer.size,
                       " bytes, but a buffer of this device holds ", limit));
    }
    if (const absl::Status valid = VerifyPlan(plan_); !valid.ok()) {
      return absl::ResourceExhaustedError(valid.message());
    }
    return AssembledPlan{std::move(plan_), constants_.contents(), std::move(contents_),
                         std::move(state_nodes_), std::move(caches_)};
  }

 private:
  // One for each of the partition's, as yet without its condition.
  void AddLoops() {
    const auto first_step = [&](int section) {
      const auto is_before = [&](const Step& step) {
        return step.bodies[0]->stages[0]->section < section;
      };
      return static_cast<uint32_t>(std::ranges::partition_point(outline_.steps, is_before) -
                                   outline_.steps.begin());
    };
    for (const SectionLoop& loop : partition_.loops) {
      plan_.loops.push_back(
          {first_step(loop.first), first_step(loop.end), static_cast<uint32_t>(loop.passes)});
    }
  }

  // What is in use both inside a loop and outside it is in use in all of it.
  void ExtendOverLoops(Lifetime& lifetime) const {
    for (const Loop& loop : plan_.loops) {
      const auto first = static_cast<int>(loop.first);
      const auto last = static_cast<int>(loop.end) - 1;
      const bool is_apart = lifetime.last < first || lifetime.first > last;
      if (is_apart || (lifetime.first >= first && lifetime.last <= last)) continue;
      lifetime.first = std::min(lifetime.first, first);
      lifetime.last = std::max(lifetime.last, last);
    }
  }

  // What the caller sees, and what carries a state, is in use throughout.
  std::map<SlotId, Lifetime> FindLifetimes(BufferRole role) const {
    const int end = static_cast<int>(outline_.steps.size());
    std::map<SlotId, Lifetime> lifetimes;
    const auto use = [&](SlotId id, int first, int last) {
      const Slot& slot = partition_[id];
      if (slot.buffer != role || slot.bytes() == 0) return;
      const Lifetime lifetime = {RoundUp(slot.bytes(), kSlotAlignment), slot.persists ? 0 : first};
      int& known_last = lifetimes.try_emplace(id, lifetime).first->second.last;
      known_last = std::max(known_last, slot.persists ? end : last);
    };
    for (const ExposedSlot& input : outline_.inputs) use(input.slot, 0, end);
    for (const ExposedSlot& output : outline_.outputs) use(output.slot, 0, end);
    if (outline_.is_whole_model) {
      for (const auto& [port, high_words] : partition_.high_words) use(high_words, 0, end);
      if (partition_.verdicts) use(*partition_.verdicts, 0, end);
    }
    for (int step = 0; step < end; ++step) {
      for (const SlotId slot : outline_.steps[step].launch.slots) use(slot, step, step);
    }
    for (auto& [slot, lifetime] : lifetimes) ExtendOverLoops(lifetime);
    return lifetimes;
  }

  void PlaceSlots(BufferRole role) {
    std::map<SlotId, Lifetime> packed;
    std::map<SlotId, Lifetime> images;
    for (const auto& [id, lifetime] : FindLifetimes(role)) {
      const Slot& slot = partition_[id];
      if (slot.is_callers) {
        Place(id, plan_.buffers.size(), 0);
        plan_.buffers.push_back(slot.OwnObject());
      } else {
        (slot.has_own_object() ? images : packed).emplace(id, lifetime);
      }
    }
    if (!packed.empty()) PackBuffer(role, packed);
    ShareImages(images);
  }

  void PlaceCaches() {
    std::map<int, uint32_t> buffer_of_bank;
    for (const auto& [id, lifetime] : FindLifetimes(BufferRole::kCache)) {
      const auto [bank, is_new] =
          buffer_of_bank.try_emplace(partition_[id].bank, plan_.buffers.size());
      if (is_new) plan_.buffers.push_back({BufferRole::kCache});
      uint64_t& size = plan_.buffers[bank->second].size;
      Place(id, bank->second, size);
      size += RoundUp(partition_[id].bytes(), kSlotAlignment);
      caches_.emplace_back(&partition_.graph[partition_[id].node], regions_[id]);
    }
  }

  void Place(SlotId id, uint32_t buffer, uint64_t offset) {
    regions_[id] = {buffer, offset, static_cast<uint64_t>(partition_[id].bytes())};
    if (!partition_[id].persists) return;
    plan_.states.push_back(regions_[id]);
    state_nodes_.push_back(&partition_.graph[partition_[id].node]);
  }

  void ShareImages(const std::map<SlotId, Lifetime>& by_slot) {
    std::vector<ImageUse> uses;
    uses.reserve(by_slot.size());
    for (const auto& [slot, lifetime] : by_slot) {
      uses.push_back({partition_[slot].OwnObject(), lifetime.first, lifetime.last});
    }
    const ImageLayout layout = PlanImages(uses, plan_.target.limits.buffer_bytes);
    auto image = layout.image_of.begin();
    for (const auto& [slot, lifetime] : by_slot) Place(slot, plan_.buffers.size() + *image++, 0);
    plan_.buffers.insert(plan_.buffers.end(), layout.images.begin(), layout.images.end());
  }

  void PackBuffer(BufferRole role, const std::map<SlotId, Lifetime>& by_slot) {
    std::vector<Lifetime> lifetimes;
    lifetimes.reserve(by_slot.size());
    for (const auto& [slot, lifetime] : by_slot) lifetimes.push_back(lifetime);
    const ArenaLayout layout = PlanArena(lifetimes);
    auto offset = layout.offsets.begin();
    for (const auto& [slot, lifetime] : by_slot) Place(slot, plan_.buffers.size(), *offset++);
    plan_.buffers.push_back({role, static_cast<uint64_t>(layout.size)});
  }

  IoDefinition Define(const ExposedSlot& exposed) {
    const auto high_words = partition_.high_words.find(exposed.slot);
    const bool has_high_words =
        outline_.is_whole_model && high_words != partition_.high_words.end();
    return {.name = exposed.name,
            .type = exposed.form.type,
            .shape = exposed.shape,
            .storage = partition_[exposed.slot].storage,
            .region = regions_[exposed.slot],
            .layout = exposed.form.layout,
            .object = exposed.form.object,
            .high_words = has_high_words ? regions_[high_words->second] : Region(),
            .meaning = exposed.form.meaning,
            .view = exposed.form.view};
  }

  // The last ports hold lengths, and are no inputs or outputs to the caller.
  void DefineDimensions() {
    const GraphDimensions& dimensions = partition_.graph.dimensions();
    for (const auto& [name, bound, is_input, port] : dimensions.list) {
      const Region length = (is_input ? plan_.inputs : plan_.outputs)[port].region;
      plan_.dimensions.push_back({name, static_cast<uint32_t>(bound), length, is_input});
    }
    plan_.inputs.resize(plan_.inputs.size() - dimensions.CountPorts(/*of_inputs=*/true));
    plan_.outputs.resize(plan_.outputs.size() - dimensions.CountPorts(/*of_inputs=*/false));
    for (const auto& [port, axes] : dimensions.inputs) plan_.inputs[port].bounded_axes = axes;
    for (const auto& [port, axes] : dimensions.outputs) plan_.outputs[port].bounded_axes = axes;
  }

  void AddOperation(Step& step) {
    Launch& launch = step.launch;
    GPUOperation& operation = plan_.operations.emplace_back(std::move(step.operation));
    const auto [kernel, is_new] = kernels_.try_emplace(launch.kernel.name, plan_.kernels.size());
    if (is_new) plan_.kernels.push_back(std::move(launch.kernel));
    operation.kernel = kernel->second;
    operation.grid = launch.grid;
    operation.work_group = {launch.threads, 1, 1};

    constants_.Gather(launch.slots);
    OperationContents& contents = contents_.emplace_back(OperationContents{std::move(step.bodies)});
    contents.is_written = launch.is_written;
    std::vector<uint32_t> buffers;
    for (size_t i = 0; i < launch.slots.size(); ++i) {
      const SlotId slot = launch.slots[i];
      const BufferRole role = partition_[slot].buffer;
      const Region region =
          role == BufferRole::kConstants ? constants_.RegionOf(slot) : regions_[slot];
      buffers.push_back(region.buffer);
      operation.scalars.push_back(static_cast<int32_t>(region.offset / 4));
      (launch.is_written[i] ? operation.writes : operation.reads).push_back(region);
      (launch.is_written[i] ? contents.writes : contents.reads).push_back(slot);
      operation.bytes += region.size;
    }
    for (const int slot : launch.bindings) operation.buffers.push_back(buffers[slot]);
  }

  const Partition& partition_;
  PlanOutline outline_;
  Plan& plan_;
  ConstantPool constants_;
  std::vector<OperationContents> contents_;
  std::vector<const Node*> state_nodes_;
  std::vector<std::pair<const Node*, Region>> caches_;
  std::map<SlotId, Region> regions_;
  std::map<std::string, uint32_t> kernels_;
};

}  // namespace

absl::StatusOr<AssembledPlan> AssemblePlan(const Partition& partition,
                                           const PackedConstants& constants, PlanOutline outline) {
  return Assembler(partition, constants, std::move(outline)).Assemble();
}

}  // namespace kiln
