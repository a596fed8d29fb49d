#include "compiler/partition/partition.h"

#include <algorithm>
#include <optional>
#include <set>

#include "compiler/codegen/dialect.h"
#include "compiler/graph/index.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/loops.h"
#include "compiler/partition/bytes.h"
#include "compiler/partition/frame_sampling.h"
#include "compiler/partition/images.h"
#include "compiler/partition/inline_code.h"
#include "compiler/partition/node_traits.h"
#include "compiler/partition/storage.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// These keep a kernel's source small, and its arguments within OpenCL's 1,024 bytes.
constexpr double kMaxFusionCost = 100 * kOneLoad.Cost();
constexpr size_t kMaxMembers = 48;
constexpr size_t kMaxAssemblingStores = 16;
constexpr size_t kMaxReductions = 4;

// Whether the caller's GPU objects are used where they are, or copied by kernels that bind one
// each.
enum class Objects : uint8_t { kInPlace, kCopied };

// Visits the nodes in order and gives each one of four fates:
//  - it anchors a new fusion;
//  - it joins the fusion of an operand, as a tail that costs no launch and no memory traffic;
//  - it floats: each reader computes it in place;
//  - it is too dear to float, and gets a Map fusion or, if it is a view, is assembled in memory by
//    the fusions that make its parts.
class Partitioner {
 public:
  Partitioner(Partition& partition, Objects objects)
      : partition_(partition),
        objects_(objects),
        graph_(partition.graph),
        nest_(graph_),
        readers_(FindReaders(graph_)),
        widens_bytes_(FindWideningMaps(graph_, readers_)),
        sampling_(FindFrameSampling(graph_, partition.options.ports)),
        shows_cache_(FindViewsOfCaches(graph_)),
        fates_(graph_.size()) {
    for (Attention& attention : FindFittingAttentions(graph_, partition.options.limits)) {
      in_attention_.insert(attention.inner.begin(), attention.inner.end());
      // A kernel that stops at the end must not read a mask that could say otherwise.
      if (attention.end) in_attention_.insert(attention.end->is_before);
      attentions_[attention.result] = std::move(attention);
    }
  }

  void Run() {
    AddSources();
    for (const NodeId id : nest_.outside()) Place(id);
    AddOutputs();
    const std::vector<SlotId> next_states = WriteNextStates();
    for (int draft = 0; draft < std::ssize(drafts_); ++draft) FindReads(draft);
    for (Draft& draft : drafts_) partition_.fusions.push_back(std::move(draft.fusion));
    std::ranges::stable_sort(partition_.fusions, {}, &Fusion::level);
    CopyNextStates(next_states);
  }

 private:
  struct Draft {
    Fusion fusion;
    std::vector<NodeId> members;
    double cost = 0;
    // Once something outside relies on its level, it cannot be put off.
    bool has_dependents = false;
  };

  struct Fate {
    // The draft of which it is a member.
    std::optional<int> home;
    std::optional<SlotId> slot;
    // Without a home: the level after which it can be read.
    int ready = 0;
    // Of reading a vector.
    double cost = kOneLoad.Cost();
  };

  Fate& FateOf(NodeId id) { return fates_[id.index]; }

  SlotId AddSlot(BufferRole buffer, NodeId id) {
    const Node& node = graph_[id];
    Slot slot = {buffer, id, node.shape, HostTypeOf(node.type)};
    const bool is_internal = buffer != BufferRole::kInputs && buffer != BufferRole::kOutputs;
    if (is_internal && HasVectors(node.shape)) {
      slot.extents.back() = RoundUp(node.shape.back(), kLanes);
    }
    partition_.slots.push_back(std::move(slot));
    return {static_cast<int32_t>(partition_.slots.size() - 1)};
  }

  // The host converts CPU memory to what kernels compute in, except bytes and halves on their way
  // in, which kernels read as they are.
  SlotId AddPort(BufferRole buffer, NodeId id, const PortForm& form) {
    const SlotId added = AddSlot(buffer, id);
    Slot& slot = partition_.slots.back();
    slot.is_callers = form.object != ObjectType::kCpuMemory;
    const bool is_narrow = form.type == DataType::kUint8 || form.type == DataType::kFloat16;
    if (slot.is_callers || (is_narrow && buffer == BufferRole::kInputs)) slot.storage = form.type;
    if (form.layout == Layout::kBhwc) return added;
    slot.layout = form.layout;
    slot.type = StorageTypeOf(form.object);
    slot.width = TextureWidth(slot.extents, form.layout);
    if (slot.extents.empty()) slot.extents = {1};
    slot.extents.back() = RoundUp(slot.extents.back(), kLanes);
    return added;
  }

  SlotId AddHighWords(SlotId port, NodeId high) {
    Slot slot = partition_[port];
    slot.node = high;
    partition_.slots.push_back(std::move(slot));
    return partition_.high_words[port] = {static_cast<int32_t>(partition_.slots.size() - 1)};
  }

  bool IsCopied(SlotId slot) const {
    return objects_ == Objects::kCopied && partition_[slot].is_callers;
  }

  void AddOutputs() {
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      const NodeId id = graph_.outputs()[i].node;
      const SlotId slot = AddPort(BufferRole::kOutputs, id, partition_.options.ports.outputs[i]);
      partition_.outputs.push_back(slot);
      if (ElementCount(graph_[id].shape) == 0) continue;
      Write(id, {}, slot);
      if (const std::optional<NodeId> high = graph_.outputs()[i].high) {
        Write(*high, {}, AddHighWords(slot, *high));
      }
    }
    if (const std::optional<GraphChecks>& checks = graph_.checks()) {
      Write(checks->failed, {},
            partition_.verdicts.emplace(AddSlot(BufferRole::kOutputs, checks->failed)));
    }
  }

  void AddSources() {
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const NodeId id = graph_.inputs()[i].node;
      const SlotId slot = AddPort(BufferRole::kInputs, id, partition_.options.ports.inputs[i]);
      partition_.inputs.push_back(slot);
      FateOf(id).slot = slot;
      if (const std::optional<NodeId> high = graph_.inputs()[i].high) {
        FateOf(*high).slot = AddHighWords(slot, *high);
      }
      if (!IsCopied(slot)) continue;
      FateOf(id) = {.slot = AddSlot(BufferRole::kArena, id), .ready = 1};
      AddCopy(id, slot, *FateOf(id).slot, 1);
    }
    for (const StateUpdate& state : graph_.states()) {
      const op::Cache* cache = CacheOf(graph_[state.current]);
      FateOf(state.current).slot =
          AddSlot(cache != nullptr ? BufferRole::kCache : BufferRole::kArena, state.current);
      Slot& slot = partition_.slots.back();
      slot.persists = cache == nullptr;
      if (cache == nullptr) continue;
      slot.storage = cache->storage;
      slot.bank = banks_.try_emplace(cache->bank, banks_.size()).first->second;
    }
  }

  void Place(NodeId id) {
    const Node& node = graph_[id];
    if (IsLiteral(node)) FateOf(id).cost = 0;
    if (node.Is<op::LoopEnd>()) PlaceLoop(nest_.EndedBy(node));
    if (node.Is<op::Final>()) FateOf(id).slot = FateOf(node.operands[0]).slot;
    if (node.operands.empty() || IsLoopPrimitive(node) || ElementCount(node.shape) == 0) return;
    const Family family = FamilyOf(graph_, node);
    if (node.Is<op::Update>()) {
      PlaceUpdate(id);
    } else if (in_attention_.contains(id) || shows_cache_[id.index]) {
      Float(id, 0);
    } else if (const auto attention = attentions_.find(id); attention != attentions_.end()) {
      const int draft = AddDraft(Family::kAttention, node.shape, ReadyAfter(node.operands) + 1);
      drafts_[draft].fusion.attention = attention->second;
      Join(id, draft);
    } else if (family == Family::kMap) {
      if (!(node.Is<op::Map>() || LooksUpElements(graph_, node)) || !JoinAsTail(id))
        FloatOrStore(id);
    } else if (family != Family::kRow || !JoinRow(id)) {
      const Shape& domain = family == Family::kRow ? graph_[node.operands[0]].shape : node.shape;
      const int draft = AddDraft(family, domain, ReadyAfter(node.operands) + 1);
      if (family == Family::kRow) latest_row_ = draft;
      Join(id, draft);
    }
  }

  void PlaceUpdate(NodeId id) {
    const std::vector<NodeId>& operands = graph_[id].operands;
    DependOnOperands(id);
    const SlotId slot = SlotOf(operands[0]);
    const int level = Write(operands[1], {{id, 1}}, slot, ReadyAfter({operands[2]}) + 1);
    FateOf(id) = {.slot = slot, .ready = level};
  }

  // Carried values change last and from copies, as states do.
  void PlaceLoop(const GraphLoop& loop) {
    for (const auto [current, next] : loop.carried) {
      FateOf(current).slot = AddSlot(BufferRole::kArena, current);
      Write(graph_[current].operands[0], {}, SlotOf(current));
    }
    BeginSection();
    const size_t index = partition_.loops.size();
    partition_.loops.push_back({.first = section_, .passes = loop.passes});
    if (loop.condition) partition_.loops[index].condition = SlotOf(*loop.condition);
    for (const NodeId id : loop.body) Place(id);
    for (const NodeId id : loop.collected) {
      FateOf(id).slot = AddSlot(BufferRole::kArena, id);
      Write(graph_[id].operands[0], {{id}}, SlotOf(id));
    }
    std::vector<std::pair<CarriedValue, SlotId>> copies;
    for (const CarriedValue value : loop.carried) {
      // Only its copy shows the assembler that the condition is in use.
      if (value.next == value.current && value.current != loop.condition) continue;
      copies.emplace_back(value, AddSlot(BufferRole::kArena, value.next));
      Write(value.next, {}, copies.back().second);
    }
    BeginSection();
    ++closed_level_;
    for (const auto& [value, copy] : copies) {
      AddCopy(value.next, copy, SlotOf(value.current), closed_level_);
    }
    BeginSection();
    partition_.loops[index].end = section_;
  }

  void BeginSection() {
    for (int draft = static_cast<int>(drafts_.size()) - 1; draft >= 0 && IsOpen(draft); --draft) {
      closed_level_ = std::max(closed_level_, drafts_[draft].fusion.level);
    }
    ++section_;
  }

  // Whether the draft can still take nodes, and write for others.
  bool IsOpen(int draft) const { return drafts_[draft].fusion.section == section_; }

  int AddDraft(Family family, const Shape& domain, int level) {
    drafts_.push_back(
        {.fusion = {.family = family, .domain = domain, .level = level, .section = section_}});
    return static_cast<int>(drafts_.size() - 1);
  }

  // The level after which the nodes can be read, leaving out the members of `inside`.
  int ReadyAfter(const std::vector<NodeId>& ids, std::optional<int> inside = {}) {
    int level = closed_level_;
    for (const NodeId id : ids) {
      const Fate& fate = FateOf(id);
      if (fate.home && fate.home == inside) continue;
      level = std::max(level, fate.home ? drafts_[*fate.home].fusion.level : fate.ready);
    }
    return level;
  }

  double CostOf(const Node& node, std::optional<int> inside = {}) {
    double cost = OwnCode(graph_, node).Cost();
    for (const NodeId operand : std::set(node.operands.begin(), node.operands.end())) {
      if (!inside || FateOf(operand).home != inside) cost += FateOf(operand).cost;
    }
    return cost;
  }

  void DependOnOperands(NodeId id) {
    for (const NodeId operand : graph_[id].operands) {
      const std::optional<int> home = FateOf(operand).home;
      if (home && home != FateOf(id).home) drafts_[*home].has_dependents = true;
    }
  }

  void Join(NodeId id, int index) {
    Draft& draft = drafts_[index];
    draft.cost += CostOf(graph_[id], index);
    draft.members.push_back(id);
    if (FamilyOf(graph_, graph_[id]) != Family::kMap) draft.fusion.anchors.push_back(id);
    FateOf(id).home = index;
    DependOnOperands(id);
  }

  // Joins if there is room and the other operands are ready in time, or the draft can wait.
  bool TryToJoin(NodeId id, int index) {
    Draft& draft = drafts_[index];
    const int level = std::max(draft.fusion.level, ReadyAfter(graph_[id].operands, index) + 1);
    if (!IsOpen(index) || (level > draft.fusion.level && draft.has_dependents) ||
        draft.members.size() >= kMaxMembers ||
        draft.cost + CostOf(graph_[id], index) > kMaxFusionCost) {
      return false;
    }
    draft.fusion.level = level;
    Join(id, index);
    return true;
  }

  bool JoinAsTail(NodeId id) {
    if (widens_bytes_[id.index]) return false;
    const Node& node = graph_[id];
    std::optional<int> latest;
    for (const NodeId operand : node.operands) {
      const std::optional<int> home = FateOf(operand).home;
      if (!home) continue;
      const Fusion& fusion = drafts_[*home].fusion;
      const bool fits =
          node.shape == fusion.domain ||
          (fusion.family == Family::kRow && node.shape == graph_[fusion.anchors[0]].shape);
      if (fits && (!latest || fusion.level >= drafts_[*latest].fusion.level)) latest = home;
    }
    if (!latest) return false;
    // What only feeds a reduction, such as a square, is better computed as the reduction reads it.
    const Readers& readers = readers_[id.index];
    const bool feeds_reduction =
        readers.count == 1 && readers.last.index >= 0 && graph_[readers.last].Is<op::Reduce>();
    if (feeds_reduction && drafts_[*latest].fusion.family != Family::kRow) return false;
    return TryToJoin(id, *latest);
  }

  // A reduction joins the row that makes its operand, or one that runs beside it.
  bool JoinRow(NodeId id) {
    const Node& node = graph_[id];
    const NodeId operand = node.operands[0];
    const auto is_alike = [&](int draft) {
      const Fusion& fusion = drafts_[draft].fusion;
      return fusion.family == Family::kRow && fusion.anchors.size() < kMaxReductions &&
             fusion.domain == graph_[operand].shape &&
             graph_[fusion.anchors[0]].As<op::Reduce>()->axes == node.As<op::Reduce>()->axes;
    };
    if (const std::optional<int> home = FateOf(operand).home; home && is_alike(*home)) {
      return TryToJoin(id, *home);
    }
    return latest_row_ && is_alike(*latest_row_) &&
           drafts_[*latest_row_].fusion.level == ReadyAfter({operand}) + 1 &&
           TryToJoin(id, *latest_row_);
  }

  void Float(NodeId id, double cost) {
    DependOnOperands(id);
    FateOf(id) = {.ready = ReadyAfter(graph_[id].operands), .cost = cost};
  }

  void FloatOrStore(NodeId id) {
    const Node& node = graph_[id];
    const Sampling sampling = sampling_[id.index];
    const double cost = sampling == Sampling::kStep ? 0 : CostOf(node);
    // Storing dequantised weights would undo their packing.
    if ((cost <= readers_[id.index].allowance && sampling != Sampling::kPicture) ||
        node.Is<op::Dequantize>()) {
      Float(id, cost);
    } else if (node.Is<op::Reshape, op::Transpose, op::Concat>() && !ScattersMappedInputs(id)) {
      const SlotId slot = AddSlot(BufferRole::kArena, id);
      const int level = Write(id, {}, slot);
      FateOf(id) = {.slot = slot, .ready = level};
    } else {
      Join(id, AddDraft(Family::kMap, node.shape, ReadyAfter(node.operands) + 1));
    }
  }

  bool MovesOnlyVectors(NodeId view) const {
    const std::vector<NodeId>& operands = graph_[view].operands;
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (!HasVectors(graph_[operands[i]].shape) || !KeepsVectors(graph_, {view, i})) return false;
    }
    return true;
  }

  // No kernel would write those for nothing, so it is better to gather them and write whole
  // vectors.
  bool ScattersMappedInputs(NodeId view) {
    const NodeId source = graph_[view].operands[0];
    const Fate& fate = FateOf(source);
    return graph_[view].Is<op::Transpose>() && !KeepsVectors(graph_, {view}) && !fate.home &&
           fate.ready == 0;
  }

  // Has the node's elements written along `path` into `slot`, where possible by the fusions that
  // compute them, from level `earliest` on. Returns the level after which they are all there.
  int Write(NodeId id, const std::vector<ViewStep>& path, SlotId slot, int earliest = 0) {
    const Node& node = graph_[id];
    const Fate& fate = FateOf(id);
    // A thread that writes whole vectors can zero a port's padding and fill a texel, and shares no
    // word of a cache with another.
    const Slot& target = partition_[slot];
    const bool needs_vectors =
        (target.layout != Layout::kBhwc || target.buffer == BufferRole::kCache) &&
        HasVectors(graph_[target.node].shape);
    if (!fate.home && !fate.slot && node.Is<op::Reshape, op::Transpose, op::Concat>() &&
        (!needs_vectors || MovesOnlyVectors(id))) {
      std::vector<ViewStep> longer = {{id}};
      longer.insert(longer.end(), path.begin(), path.end());
      int level = 0;
      for (const NodeId operand : node.operands) {
        level = std::max(level, Write(operand, longer, slot, earliest));
        ++longer.front().operand;
      }
      return level;
    }
    if (fate.home) drafts_[*fate.home].has_dependents = true;
    const bool home_has_room =
        fate.home && IsOpen(*fate.home) && drafts_[*fate.home].fusion.level >= earliest &&
        drafts_[*fate.home].fusion.stores.size() < kMaxAssemblingStores && !IsCopied(slot) &&
        !(needs_vectors && WritesLanes(drafts_[*fate.home].fusion.family));
    const int writer = home_has_room ? *fate.home
                                     : AddDraft(Family::kMap, node.shape,
                                                std::max(ReadyAfter({id}) + 1, earliest));
    drafts_[writer].fusion.stores.push_back({id, path, slot});
    return drafts_[writer].fusion.level;
  }

  bool IsRewritten(const StateUpdate& state) const {
    return state.next != state.current && CacheOf(graph_[state.current]) == nullptr;
  }

  // States change last and from copies, since any kernel may read the old values.
  std::vector<SlotId> WriteNextStates() {
    std::vector<SlotId> copies;
    for (const StateUpdate& state : graph_.states()) {
      if (!IsRewritten(state)) continue;
      copies.push_back(AddSlot(BufferRole::kArena, state.next));
      Write(state.next, {}, copies.back());
    }
    return copies;
  }

  void CopyNextStates(const std::vector<SlotId>& copies) {
    if (copies.empty()) return;
    const int level = partition_.fusions.back().level + 1;
    auto copy = copies.begin();
    for (const StateUpdate& state : graph_.states()) {
      if (IsRewritten(state)) AddCopy(state.next, *copy++, SlotOf(state.current), level);
    }
  }

  void AddCopy(NodeId id, SlotId from, SlotId to, int level) {
    partition_.fusions.push_back({.domain = graph_[id].shape,
                                  .reads = {{id, from}},
                                  .stores = {{.value = id, .slot = to}},
                                  .level = level,
                                  .section = section_});
  }

  // The slot of a node that does not float. A member gets one when it is first read from outside.
  SlotId SlotOf(NodeId id) {
    Fate& fate = FateOf(id);
    if (fate.slot) return *fate.slot;
    const SlotId slot = AddSlot(fate.home ? BufferRole::kArena : BufferRole::kConstants, id);
    if (fate.home) drafts_[*fate.home].fusion.stores.push_back({.value = id, .slot = slot});
    fate.slot = slot;
    return slot;
  }

  void FindReads(int index) {
    Fusion& fusion = drafts_[index].fusion;
    std::vector<NodeId> pending = drafts_[index].members;
    for (const Store& store : fusion.stores) {
      pending.push_back(store.value);
      if (const auto start = RunTimeStartOf(graph_, store)) pending.push_back(*start);
    }
    std::set<NodeId> computed;
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      const Node& node = graph_[id];
      const Fate& fate = FateOf(id);
      if (IsLiteral(node)) continue;
      if (fate.home != index && (fate.home || fate.slot || node.operands.empty())) {
        fusion.reads.emplace(id, SlotOf(id));
      } else if (computed.insert(id).second) {
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
      }
    }
    fusion.nodes.assign(computed.begin(), computed.end());
  }

  Partition& partition_;
  const Objects objects_;
  const Graph& graph_;
  const LoopNest nest_;
  const std::vector<Readers> readers_;
  const std::vector<bool> widens_bytes_;
  const std::vector<Sampling> sampling_;
  const std::vector<bool> shows_cache_;
  std::vector<Fate> fates_;
  std::map<std::string, int> banks_;
  // By result.
  std::map<NodeId, Attention> attentions_;
  std::set<NodeId> in_attention_;
  std::vector<Draft> drafts_;
  std::optional<int> latest_row_;
  int section_ = 0;
  // The highest level of the sections before that one.
  int closed_level_ = 0;
};

}  // namespace

int64_t Slot::bytes() const {
  const int unit = SizeOf(storage);
  return DivideUp(ElementCount(extents) * element_bits(), int64_t{8} * unit) * unit;
}

Buffer Slot::OwnObject() const {
  if (type == StorageType::kBuffer)
    return {buffer, static_cast<uint64_t>(RoundUp(bytes(), kBufferAlignment))};
  const int64_t row_bytes = width * kLanes * SizeOf(storage);
  return {buffer, static_cast<uint64_t>(RoundUp(bytes(), row_bytes)), type, storage,
          static_cast<uint32_t>(width)};
}

std::optional<NodeId> RunTimeStartOf(const Graph& graph, const Store& store) {
  if (store.path.empty()) return std::nullopt;
  const Node& view = graph[store.path.back().view];
  if (view.Is<op::Update>()) return view.operands[2];
  return view.Is<op::Collected>() ? std::optional(view.operands[1]) : std::nullopt;
}

double RepeatsOf(const Partition& partition, const Fusion& fusion) {
  double repeats = 1;
  for (const SectionLoop& loop : partition.loops) {
    if (loop.condition || fusion.section < loop.first || fusion.section >= loop.end) continue;
    repeats *= static_cast<double>(loop.passes);
  }
  return repeats;
}

absl::Status CheckIndexable(const Graph& graph, const GpuLimits& limits) {
  std::vector<bool> is_never_whole(graph.size());
  for (const Attention& attention : FindFittingAttentions(graph, limits)) {
    for (const NodeId id : attention.inner) is_never_whole[id.index] = true;
  }
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (is_never_whole[index] || node.Is<op::Constant, op::Dequantize>()) continue;
    KILN_RETURN_IF_ERROR(Annotate(CheckShape(node.shape), node.origin));
  }
  return absl::OkStatus();
}

Partition PartitionGraph(const Graph& graph, const PartitionOptions& options) {
  Partition partition = {graph, options};
  Partitioner(partition, Objects::kInPlace).Run();
  if (!CanBindPorts(partition)) {
    partition = {graph, options};
    Partitioner(partition, Objects::kCopied).Run();
  }
  ChooseStorage(partition);
  return partition;
}

}  // namespace kiln
