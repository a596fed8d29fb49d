#include "compiler/kernels/launch.h"

#include <algorithm>

#include "compiler/codegen/ptx.h"
#include "compiler/kernels/families.h"
#include "compiler/target/gpu_traits.h"

namespace kiln {
namespace {

// What OpenCL promises.
constexpr size_t kMaxArgumentBytes = 1024;

KernelStyle StyleOf(const PartitionOptions& options, const GpuInfo& gpu) {
  return {.unrolls = options.usage == Usage::kSustainedSpeed,
          .loads_halves = options.precision == Precision::kF16Fast && gpu.has_half_arithmetic};
}

class LaunchEmitter {
 public:
  LaunchEmitter(const Partition& partition, const GpuInfo& gpu, int threads)
      : partition_(partition),
        gpu_(gpu),
        k_(gpu, threads, StyleOf(partition.options, gpu)),
        slots_(partition, k_) {}

  void EmitBody(const Body& body, const Config& config, const Condition& is_chosen,
                const Index& group) {
    k_.IfGroup(is_chosen, [&] {
      if (body.is_chain()) {
        EmitChain(body, config, group);
        return;
      }
      const Shape& domain = body.stages[0]->domain;
      Stage stage = MakeStage(body, 0, config, {Coordinates(domain.size()), domain});
      if (k_.traits().takes_ptx && (config.block || stage.fusion.family == Family::kRow))
        PrefetchConstants(stage.fusion, group);
      if (config.block) {
        EmitBlock(stage, config, group);
      } else {
        EmitStage(stage, group);
      }
    });
  }

  Launch Finish(const GpuTraits& traits) && {
    k_.ClaimRegisters(traits.vectors_to_claim);
    Launch launch = {.slots = slots_.arguments(),
                     .bindings = k_.bindings(),
                     .threads = static_cast<uint32_t>(k_.threads())};
    for (const TensorArgument& tensor : k_.tensors()) {
      launch.is_written.push_back(tensor.is_written);
    }
    for (const int tensor : launch.bindings) {
      launch.binding_counts.Add(k_.tensors()[tensor].type, launch.is_written[tensor]);
    }
    const std::string option = RegisterOption(traits, k_.threads(), registers_);
    launch.kernel = std::move(k_).Finish(option);
    return launch;
  }

 private:
  Stage MakeStage(const Body& body, int index, const Config& config, Box box) {
    const Graph& graph = partition_.graph;
    const Fusion& fusion = *body.stages[index];
    const Geometry geometry = MeasureBox(graph, fusion, box.extents);
    const Tile tile = config.block ? Tile() : config.tiles[index];
    return {.graph = graph,
            .fusion = fusion,
            .builder = k_,
            .slots = slots_,
            .evaluator = Evaluator(graph, fusion, k_, slots_, ++stages_made_),
            .tile = tile,
            .box = std::move(box),
            .geometry = geometry,
            .work = Distribute(fusion.family, geometry, tile, k_.threads()),
            .internal = body.internal,
            .owns = [](const Place&) { return Condition(); }};
  }

  static void EmitStage(Stage& stage, const Index& group) {
    stage.group = group;
    if (stage.fusion.family == Family::kRow) {
      EmitRow(stage);
    } else if (stage.fusion.family == Family::kScan) {
      EmitScan(stage);
    } else if (stage.fusion.family == Family::kSuppress) {
      EmitSuppress(stage);
    } else if (stage.fusion.attention) {
      EmitQueryAttention(stage);
    } else {
      EmitTiles(stage);
    }
  }

  // A large model's constants have left the cache since its last run. This fetches them all at
  // once, where the kernel would wait for one step's after another.
  void PrefetchConstants(const Fusion& fusion, const Index& group) {
    constexpr int64_t kVectorsInLine = 8;
    constexpr int64_t kMostForEachThread = 8;
    const int64_t threads = (group.max() + 1) * k_.threads();
    for (const auto& [node, id] : fusion.reads) {
      const Slot& slot = partition_[id];
      const int64_t lines = slot.bytes() / (kVectorsInLine * kVectorBytes);
      const auto looks_up = [&, table = node](NodeId reader) {
        return partition_.graph[reader].Is<op::Gather>() &&
               partition_.graph[reader].operands[0] == table;
      };
      if (slot.buffer != BufferRole::kConstants || slot.has_own_object() ||
          lines > kMostForEachThread * threads || std::ranges::any_of(fusion.nodes, looks_up)) {
        continue;
      }
      for (int64_t first = 0; first < lines; first += threads) {
        const Index line = group * k_.threads() + k_.Thread() + first;
        k_.If(Condition::Less(line, lines), [&, read = id] {
          AssembledPtx().Prefetch(k_, slots_.ArgumentFor(read), line * kVectorsInLine);
        });
      }
    }
  }

  void EmitBlock(Stage& stage, const Config& config, const Index& group) {
    const BlockLayout layout =
        LayOutBlock(partition_, stage.fusion, config, MatrixInstructionsOf(gpu_)).value();
    registers_ = GrantedRegisters(layout.registers());
    k_.Shared(ValueType::kInt, 0, layout.shared_vectors);
    stage.group = group;
    (stage.fusion.attention ? EmitAttention : EmitBlockOfProduct)(stage, layout);
  }

  // A stage is the kernel that the fusion would be alone, on a smaller box. The groups that it
  // would have are rounds of this one.
  void EmitChain(const Body& chain, const Config& config, const Index& group) {
    const ChainLayout layout =
        LayOutChain(partition_, chain, FindPatches(partition_, chain, config.grid), config);
    const Coordinates position = Unflatten(config.spreads ? 0 : group, config.grid);
    if (config.spreads && k_.traits().takes_ptx) PrefetchConstants(*chain.stages.back(), group);
    for (int index = 0; index < std::ssize(chain.stages); ++index) {
      const Fusion& fusion = *chain.stages[index];
      const Patch& patch = layout.patches[index];
      Stage stage = MakeStage(chain, index, config, BoxOf(patch, position, fusion.domain));
      stage.scratch_offset = layout.scratch_offsets[index];
      if (config.spreads && index + 1 == std::ssize(chain.stages)) {
        EmitStage(stage, group);
        break;
      }
      stage.owns = [&](const Place& place) {
        return config.spreads ? Condition::Less(group, 1)
                              : Owns(patch, position, fusion.domain, place);
      };
      for (const Store& store : fusion.stores) {
        const auto offset = layout.slot_offsets.find(store.slot);
        if (offset == layout.slot_offsets.end()) continue;
        const int64_t vectors = PatchVectors(partition_[store.slot], patch);
        slots_.Share(store.slot, BoxOf(patch, position, partition_.graph[store.value].shape),
                     k_.Shared(ValueType::kFloat, offset->second, vectors));
      }

      const bool rounds_need_barriers = stage.work.scratch > 0 && stage.work.groups > 1;
      const auto emit_round = [&](const Index& round) {
        EmitStage(stage, round);
        if (rounds_need_barriers) k_.Barrier();
      };
      k_.For(stage.work.groups, emit_round, 1);
      if (!rounds_need_barriers && index + 1 < std::ssize(chain.stages)) k_.Barrier();
    }
    slots_.StopSharing();
  }

  static Box BoxOf(const Patch& patch, const Coordinates& position, const Shape& shape) {
    Box box = {Coordinates(shape.size()), PatchExtents(patch, shape)};
    for (int axis = 0; axis < kPatchAxes; ++axis) {
      if (patch[axis].step == 0) continue;
      box.origin[TensorAxis(shape, axis)] = position[axis] * patch[axis].step + patch[axis].offset;
    }
    return box;
  }

  // A group owns its patch without the halo. The first group owns an axis that all cover whole.
  static Condition Owns(const Patch& patch, const Coordinates& position, const Shape& domain,
                        const Place& place) {
    Condition owns;
    for (int axis = 0; axis < kPatchAxes; ++axis) {
      const int64_t step = patch[axis].step;
      if (step == 0) {
        owns = owns & Condition::Less(position[axis], 1);
        continue;
      }
      const int own_axis = TensorAxis(domain, axis);
      const Index start = position[axis] * step;
      const Index local = (place.at[own_axis] - start).Unclamped();
      owns =
          owns & Condition::Within(local, step) & Condition::Less(start + local, domain[own_axis]);
    }
    return owns;
  }

  const Partition& partition_;
  const GpuInfo& gpu_;
  KernelBuilder k_;
  SlotAccess slots_;
  uint64_t stages_made_ = 0;
  int registers_ = kEnoughRegisters;
};

}  // namespace

Launch EmitLaunch(const Partition& partition, std::span<const ConfiguredBody> bodies,
                  const GpuInfo& gpu) {
  int threads = 1;
  for (const ConfiguredBody& part : bodies) threads = std::max(threads, part.config.threads);
  std::vector<ConfiguredBody> parts(bodies.begin(), bodies.end());
  int64_t total = 0;
  for (auto& [body, config] : parts) {
    config.threads = threads;
    total += CountGroups(partition, *body, config);
  }
  const int64_t height = DivideUp(total, gpu.limits.groups_per_axis);
  const int64_t width = DivideUp(total, height);

  LaunchEmitter emitter(partition, gpu, threads);
  Index group = KernelBuilder::Group(width, height);
  for (const auto& [body, config] : parts) {
    const int64_t groups = CountGroups(partition, *body, config);
    emitter.EmitBody(*body, config, Condition::Within(group, groups), Clamp(group, 0, groups - 1));
    group = group - groups;
  }
  Launch launch = std::move(emitter).Finish(TraitsOf(gpu));
  launch.grid = {static_cast<uint32_t>(width), static_cast<uint32_t>(height), 1};
  return launch;
}

bool FitsLimits(const Launch& launch, const GpuInfo& gpu) {
  GpuLimits limits = gpu.limits;
  limits.shared_bytes =
      std::max<int64_t>(limits.shared_bytes, MatrixInstructionsOf(gpu)[0].shared_bytes);
  const size_t argument_bytes =
      launch.bindings.size() * sizeof(uint64_t) + launch.slots.size() * sizeof(int32_t);
  return launch.kernel.shared_bytes <= limits.shared_bytes && argument_bytes <= kMaxArgumentBytes &&
         launch.binding_counts.Fit(limits) &&
         (limits.loop_iterations == 0 || launch.kernel.loop_iterations <= limits.loop_iterations);
}

}  // namespace kiln
