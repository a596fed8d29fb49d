#include "compiler/kernels/runs.h"

#include "compiler/codegen/packed_words.h"
#include "compiler/codegen/ptx.h"
#include "compiler/kernels/nibbles.h"
#include "compiler/partition/bytes.h"

namespace kiln {
namespace {

Condition IsInside(const Coordinates& at, const Shape& shape) {
  Condition inside;
  for (size_t axis = 0; axis < at.size(); ++axis)
    inside = inside & Condition::Within(at[axis], shape[axis]);
  return inside;
}

bool Pads(const Graph& graph, const Node& node) {
  const auto& slice = std::get<op::Slice>(node.primitive);
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Index position = Index::Variable("", 0, node.shape[axis] - 1);
    const int64_t extent = graph[node.operands[0]].shape[axis];
    if (!Condition::Within(position * slice.step[axis] + slice.start[axis], extent).always())
      return true;
  }
  return false;
}

// A Select that puts zeros in the place of whole runs along the axis.
bool MasksRuns(const Graph& graph, const Node& node, int axis) {
  return Applies(node, {ScalarOp::kSelect}) && graph[node.operands[0]].shape[axis] == 1 &&
         graph[node.operands[1]].shape == node.shape && SoleValue(graph[node.operands[2]]) == 0;
}

// Of a view, or of such a Select.
NodeId SourceOf(const Node& node) { return node.operands[node.Is<op::Map>() ? 1 : 0]; }

bool HoldsRuns(const Graph& graph, const Slot& slot, const FactorOperand& operand, int count,
               bool is_behind_views) {
  constexpr std::array kStorages = {DataType::kFloat32, DataType::kFloat16, DataType::kUint8};
  const Node& node = graph[operand.node];
  if (slot.order == ByteOrder::kByColumns)
    return operand.axis + 2 == node.rank() && slot.extents.back() % count == 0;
  // The weights that meet the padding after an operand's own row of bytes are zeros.
  const bool takes_padding =
      operand.factors == Factors::kBytes && count == kLanes && !is_behind_views;
  const int64_t row = takes_padding ? slot.extents.back() : node.shape.back();
  return slot.type == StorageType::kBuffer && slot.layout == Layout::kBhwc &&
         slot.storage == kStorages.at(static_cast<size_t>(operand.factors)) &&
         slot.code_offset == 0 && operand.axis + 1 == node.rank() && row % count == 0;
}

// Whether each run of `count` elements lies in a buffer as it is. One Slice on the way may pad.
bool HasStoredRuns(const Partition& partition, const Fusion& fusion, FactorOperand operand,
                   int count) {
  const Graph& graph = partition.graph;
  const bool is_behind_views = !fusion.reads.contains(operand.node);
  bool is_padded = false;
  while (!fusion.reads.contains(operand.node)) {
    const Node& node = graph[operand.node];
    if (node.operands.empty() || node.shape[operand.axis] % count != 0) return false;
    const Node& source = graph[node.operands[0]];
    if (const auto* transpose = node.As<op::Transpose>()) {
      operand.axis = static_cast<int>(transpose->permutation[operand.axis]);
    } else if (const auto* slice = node.As<op::Slice>()) {
      if (slice->step[operand.axis] != 1 || slice->start[operand.axis] % count != 0) return false;
      const bool can_fill = slice->fill == 0 || operand.factors == Factors::kBytes;
      if (Pads(graph, node) && (std::exchange(is_padded, true) || !can_fill)) return false;
    } else if (const auto* gather = node.As<op::Gather>()) {
      if (source.rank() != node.rank() || gather->axis == operand.axis) return false;
    } else if (node.Is<op::Reshape>() && operand.axis + 1 == node.rank()) {
      operand.axis = source.rank() - 1;
    } else if (!MasksRuns(graph, node, operand.axis) || is_padded) {
      return false;
    }
    operand.node = SourceOf(node);
  }
  return HoldsRuns(graph, partition[fusion.reads.at(operand.node)], operand, count,
                   is_behind_views);
}

struct StoredRun {
  int tensor = 0;
  // In runs, of which the slot has `count`. It is inside if both conditions hold.
  Index position;
  int64_t count = 0;
  Condition is_valid;
  // If not, all its words are `fill`.
  Condition is_no_padding;
  int32_t fill = 0;
};

// No coordinate is clamped, so that the positions of neighbouring runs differ by constants.
StoredRun LocateRun(Stage& stage, const FactorOperand& operand, const RunStart& start, int count) {
  const Graph& graph = stage.graph;
  StoredRun run = {.is_valid = start.is_valid & IsInside(start.at, graph[operand.node].shape)};
  Coordinates at = start.at;
  NodeId id = operand.node;
  for (; !stage.fusion.reads.contains(id); id = SourceOf(graph[id])) {
    const Node& node = graph[id];
    const Shape& source = graph[node.operands[0]].shape;
    if (const auto* transpose = node.As<op::Transpose>()) {
      at = Untransposed(at, transpose->permutation);
    } else if (const auto* slice = node.As<op::Slice>()) {
      for (int axis = 0; axis < node.rank(); ++axis)
        at[axis] = at[axis] * slice->step[axis] + slice->start[axis];
      if (!Pads(graph, node)) continue;
      run.is_no_padding = IsInside(at, source);
      run.fill = static_cast<int32_t>(static_cast<uint32_t>(slice->fill) * 0x01010101U);
    } else if (const auto* gather = node.As<op::Gather>()) {
      Index& position = at[gather->axis];
      const Expr chosen = stage.evaluator.Value(
          node.operands[1], {{Clamp(position, 0, node.shape[gather->axis] - 1)}});
      position = Clamp(KernelBuilder::ToIndex(chosen), 0, source[gather->axis] - 1);
    } else if (node.Is<op::Map>()) {
      Place place = {at};
      for (int axis = 0; axis < node.rank(); ++axis) {
        place.at[axis] = Clamp(at[axis], 0, node.shape[axis] - 1);
      }
      const Expr is_kept = stage.evaluator.Value(node.operands[0], place);
      run.is_valid = run.is_valid & KernelBuilder::ToCondition(is_kept);
    } else {
      at = Reshaped({at}, node.shape, source).at;
    }
  }
  const SlotId slot_id = stage.fusion.reads.at(id);
  const Slot& slot = stage.slots.partition()[slot_id];
  if (slot.order == ByteOrder::kByColumns) std::swap(at.back(), at.end()[-2]);
  run.tensor = stage.slots.ArgumentFor(slot_id);
  run.position = Flatten(at, slot.extents) / count;
  run.count = ElementCount(slot.extents) / count;
  return run;
}

Expr LoadStoredRun(KernelBuilder& k, const StoredRun& run, int words) {
  const Expr loaded = k.LoadWords(run.tensor, Clamp(run.position, 0, run.count - 1), words);
  const Expr padded = k.Select(run.is_no_padding, loaded, k.Literal(run.fill, ValueType::kInt));
  return k.Select(run.is_valid, padded, k.Literal(0, ValueType::kInt));
}

// What the Transposes that a fusion computes last for the operand take, and the coordinates there.
FactorOperand BeforeTransposes(const Graph& graph, const Fusion& fusion, FactorOperand operand,
                               Coordinates& at) {
  while (!fusion.reads.contains(operand.node) && graph[operand.node].Is<op::Transpose>()) {
    const Node& node = graph[operand.node];
    const Ints& permutation = node.As<op::Transpose>()->permutation;
    at = Untransposed(at, permutation);
    operand = {node.operands[0], static_cast<int>(permutation[operand.axis])};
  }
  return operand;
}

}  // namespace

Expr ComputeRun(Stage& stage, const FactorOperand& wanted, RunStart start) {
  KernelBuilder& k = stage.builder;
  const FactorOperand operand = BeforeTransposes(stage.graph, stage.fusion, wanted, start.at);
  const Node& node = stage.graph[operand.node];
  const int64_t extent = node.shape[operand.axis];
  const Condition is_valid = start.is_valid & IsInside(start.at, node.shape);
  Place place = {start.at, operand.axis + 1 == node.rank()};
  for (int axis = 0; axis < node.rank(); ++axis) {
    const int step = axis == operand.axis ? kLanes : 1;
    place.at[axis] = Clamp(place.at[axis] / step, 0, (node.shape[axis] - 1) / step) * step;
  }
  const Expr zero = k.Literal(0, node.type);
  Expr four = place.is_vector ? stage.evaluator.Value(operand.node, place) : zero;
  if (four.lanes < kLanes || extent % kLanes != 0) {
    std::array<Expr, kLanes> lanes;
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index position = place.at[operand.axis] + lane;
      Place element = {place.at};
      element.at[operand.axis] = Clamp(position, 0, extent - 1);
      const Expr value = place.is_vector ? KernelBuilder::Lane(four, lane)
                                         : stage.evaluator.Value(operand.node, element);
      lanes[lane] = k.Select(Condition::Less(position, extent), value, zero);
    }
    four = k.Pack(lanes);
  }
  return k.Variable(k.Select(is_valid, four, zero), kLanes);
}

Expr UnpackChunk(Stage& stage, const RunStart& start) {
  KernelBuilder& k = stage.builder;
  const Shape& shape = stage.graph[stage.anchor().operands[1]].shape;
  Place first = {start.at};
  Index& depth = first.at.end()[-2];
  depth = Clamp(depth / kNibblesInWord, 0, shape.end()[-2] / kNibblesInWord - 1) * kNibblesInWord;
  first.at.back() = Clamp(first.at.back(), 0, shape.back() - 1);
  const Expr scale = k.Select(start.is_valid, ScaleOfNibbles(stage, first), k.Literal(0));
  std::array<Expr, kLanes> four, words;
  ForEachNibble(stage, first, [&](int number, const Expr& code) {
    four[number % kLanes] = k.Apply(ScalarOp::kMul, {code, scale});
    if (number % kLanes < kLanes - 1) return;
    std::ranges::copy(PackHalves(k, k.Pack(four)), words.begin() + (number < kLanes ? 0 : 2));
  });
  return k.Pack(words);
}

bool HasStoredChunks(const Partition& partition, const Fusion& fusion,
                     const FactorOperand& operand) {
  return HasStoredRuns(partition, fusion, operand, ElementsInChunk(operand.factors));
}

bool GathersElements(const Graph& graph, const Fusion& fusion, const FactorOperand& operand) {
  Coordinates anywhere(graph[operand.node].rank());
  const FactorOperand source = BeforeTransposes(graph, fusion, operand, anywhere);
  return source.axis + 1 != graph[source.node].rank();
}

void CopyChunk(Stage& stage, const FactorOperand& operand, const RunStart& start, const Index& to) {
  KernelBuilder& k = stage.builder;
  const StoredRun run = LocateRun(stage, operand, start, ElementsInChunk(operand.factors));
  const auto copy = [&](const Condition& is_valid) {
    PtxOf(k).Copy(k, to, run.tensor, run.position, is_valid);
  };
  if (run.fill == 0) return copy(run.is_valid & run.is_no_padding);
  k.If(run.is_no_padding, [&] { copy(run.is_valid); });
  k.If(k.Not(run.is_no_padding), [&] {
    const Expr fill = k.Literal(run.fill, ValueType::kInt);
    k.Store(SharedArray{ValueType::kInt}, to,
            k.Select(run.is_valid, fill, k.Literal(0, fill.type)));
  });
}

Expr LoadChunk(Stage& stage, const FactorOperand& operand,
               absl::FunctionRef<RunStart(int)> start_of) {
  KernelBuilder& k = stage.builder;
  if (HasStoredChunks(stage.slots.partition(), stage.fusion, operand)) {
    return LoadStoredRun(
        k, LocateRun(stage, operand, start_of(0), ElementsInChunk(operand.factors)), kLanes);
  }
  if (operand.factors == Factors::kFloats)
    return k.Reinterpret(ComputeRun(stage, operand, start_of(0)), ValueType::kInt);
  std::array<Expr, kLanes> words;
  for (int first = 0; first < ElementsInChunk(operand.factors); first += kLanes) {
    if (operand.factors == Factors::kBytes) {
      words[first / kLanes] = LoadFourBytes(stage, operand, start_of(first));
    } else {
      std::ranges::copy(PackHalves(k, ComputeRun(stage, operand, start_of(first))),
                        words.begin() + first / 2);
    }
  }
  return k.Pack(words);
}

Expr LoadFourBytes(Stage& stage, const FactorOperand& operand, const RunStart& start) {
  if (HasStoredRuns(stage.slots.partition(), stage.fusion, operand, kLanes))
    return LoadStoredRun(stage.builder, LocateRun(stage, operand, start, kLanes), 1);
  return PackBytes(stage.builder, ComputeRun(stage, operand, start));
}

}  // namespace kiln
