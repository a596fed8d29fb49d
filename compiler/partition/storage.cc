#include "compiler/partition/storage.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/graph/byte_weights.h"
#include "compiler/partition/images.h"
#include "compiler/partition/node_traits.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

// Finite halves only. Floats just above 0.5 are as far apart as denormal halves.
int IsHalf(float value) {
  const float size = std::fabs(value);
  const bool is_short = (std::bit_cast<uint32_t>(value) & 0x1fffU) == 0;
  return static_cast<int>(is_short) & static_cast<int>(size <= kLargestHalf) &
         (static_cast<int>(size >= 0x1p-14F) | static_cast<int>(size + 0.5F - 0.5F == size));
}

bool AreHalves(std::span<const float> values) {
  // A loop that may stop at any element is not vectorised.
  constexpr size_t kRun = 1024;
  int misses = 0;
  for (size_t start = 0; start < values.size() && misses == 0; start += kRun) {
    for (const float x : values.subspan(start, std::min(kRun, values.size() - start))) {
      misses += 1 - IsHalf(x);
    }
  }
  return misses == 0;
}

// Below the lower bound, most of the weights would be denormal halves.
bool SuitHalves(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest >= 0x1p-9F && largest <= kLargestHalf;
}

// The operands whose values a node passes on, at most changed element by element.
std::span<const NodeId> PassedOn(const Node& node) {
  if (node.type != ValueType::kFloat ||
      node.Is<op::Conv, op::MatMul, op::Pool, op::Reduce, op::Scan>()) {
    return {};
  }
  return std::span(node.operands).first(node.Is<op::Gather>() ? 1 : node.operands.size());
}

bool Applies(const Node& node, std::initializer_list<ScalarOp> ops) {
  const auto* map = node.As<op::Map>();
  return map != nullptr && std::ranges::count(ops, map->op) > 0;
}

// By node: squares, powers and masks made from a huge number, with their copies and sums. They
// often leave the range of halves.
std::vector<bool> FindExtremeValues(const Graph& graph) {
  using enum ScalarOp;
  std::vector<bool> is_extreme(graph.size());
  const auto is_known = [&](NodeId id) -> bool { return is_extreme[id.index]; };
  const auto is_huge = [&](NodeId id) {
    if (!IsLiteral(graph[id]) || graph[id].type != ValueType::kFloat) return false;
    return std::abs(graph[id].As<op::Constant>()->tensor->As<float>()[0]) > kLargestHalf;
  };
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    const bool keeps_size = !node.Is<op::Map>() || Applies(node, {kAdd, kSelect});
    is_extreme[index] =
        Applies(node, {kPow, kExp}) ||
        (Applies(node, {kMul}) && node.operands[0] == node.operands[1]) ||
        (Applies(node, {kMul, kSelect}) && std::ranges::any_of(node.operands, is_huge)) ||
        (keeps_size && std::ranges::any_of(PassedOn(node), is_known));
    // A softmax's scores, to which a mask from elsewhere may have been added.
    if (const auto* reduce = node.As<op::Reduce>(); reduce != nullptr && reduce->op == kMax) {
      const NodeId scores = node.operands[0];
      if (Applies(graph[scores], {kAdd, kSelect})) is_extreme[scores.index] = true;
    }
  }
  return is_extreme;
}

// By node: reductions and converted integers, and what is computed from them element by element.
std::vector<bool> FindWideValues(const Graph& graph) {
  std::vector<bool> is_wide(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    const auto passes_width = [&](NodeId operand) {
      return is_wide[operand.index] && (!node.Is<op::Map>() || graph[operand].shape == node.shape);
    };
    is_wide[index] = node.Is<op::Reduce, op::Scan>() || node.type == ValueType::kInt ||
                     std::ranges::any_of(PassedOn(node), passes_width);
  }
  return is_wide;
}

// The most elements of a tensor that is not worth halving: that saves neither memory nor time, and
// its few rounding errors do not average out in the next layer.
int64_t TinySize(const Partition& partition) {
  constexpr int64_t kMostElements = 8192;
  constexpr int64_t kTimesSmaller = 64;
  int64_t largest = 0;
  for (const Slot& slot : partition.slots) {
    if (slot.buffer == BufferRole::kArena) largest = std::max(largest, ElementCount(slot.extents));
  }
  return std::min(kMostElements, largest / kTimesSmaller);
}

// By node: whether an f16 plan must not round it.
std::vector<bool> FindFloatValues(const Partition& partition) {
  const Graph& graph = partition.graph;
  const std::vector<bool> is_extreme = FindExtremeValues(graph);
  const int64_t tiny = TinySize(partition);
  std::vector<bool> needs_floats = FindWideValues(graph);
  for (int index = 0; index < graph.size(); ++index) {
    const bool is_tiny = ElementCount(graph.nodes()[index].shape) <= tiny;
    if (is_tiny || is_extreme[index]) needs_floats[index] = true;
  }
  // Rounding would swallow the small steps of a running average.
  for (const StateUpdate& state : graph.states()) needs_floats[state.next.index] = true;
  return needs_floats;
}

// By slot.
std::vector<bool> FindLaneWrites(const Partition& partition) {
  std::vector<bool> has_lane_writes(partition.slots.size());
  const auto keeps_vectors = [&](ViewStep step) { return KeepsVectors(partition.graph, step); };
  for (const Fusion& fusion : partition.fusions) {
    for (const Store& store : fusion.stores) {
      if (fusion.family == Family::kScan || !HasVectors(partition.graph[store.value].shape) ||
          !std::ranges::all_of(store.path, keeps_vectors)) {
        has_lane_writes[store.slot.index] = true;
      }
    }
  }
  return has_lane_writes;
}

// By node.
std::vector<bool> FindWeights(const Graph& graph) {
  std::vector<bool> is_weight(graph.size());
  for (const Node& node : graph.nodes()) {
    const bool looks_up_rows = node.Is<op::Gather>() && graph[node.operands[0]].rank() > 1;
    if (!node.Is<op::Conv, op::MatMul>() && !looks_up_rows) continue;
    for (const NodeId operand : node.operands) {
      is_weight[operand.index] = graph[operand].Is<op::Constant>();
    }
  }
  return is_weight;
}

void AllowHalfProducts(Partition& partition, const std::vector<bool>& needs_floats) {
  for (Fusion& fusion : partition.fusions) {
    if (fusion.family != Family::kContract) continue;
    const auto suits_halves = [&](NodeId id) {
      const Node& node = partition.graph[id];
      if (!node.Is<op::Constant>()) return !needs_floats[id.index];
      if (IsLiteral(node)) return false;
      const Slot& slot = partition[fusion.reads.at(id)];
      constexpr int kExactHalfIntegers = 2048;
      return slot.storage != DataType::kFloat32 && std::abs(slot.byte_offset) < kExactHalfIntegers;
    };
    // Bytes are scaled after the sum, which would overflow a half.
    const auto is_bytes = [&](NodeId id) {
      const auto read = fusion.reads.find(id);
      return read != fusion.reads.end() && partition[read->second].storage == DataType::kUint8;
    };
    const std::vector<NodeId>& operands = partition.graph[fusion.anchors[0]].operands;
    fusion.may_multiply_halves = std::ranges::all_of(operands, suits_halves);
    fusion.sums_runs_in_halves =
        fusion.may_multiply_halves && partition.options.precision == Precision::kF16Fast &&
        partition.options.has_half_arithmetic && std::ranges::none_of(operands, is_bytes);
  }
}

}  // namespace

void ChooseStorage(Partition& partition) {
  const bool wants_halves = partition.options.precision != Precision::kF32;
  const std::vector<bool> needs_floats = FindFloatValues(partition);
  const std::vector<bool> is_weight = FindWeights(partition.graph);
  const std::vector<bool> has_lane_writes = FindLaneWrites(partition);
  std::vector<bool> suits_image(partition.slots.size());
  for (size_t i = 0; i < partition.slots.size(); ++i) {
    Slot& slot = partition.slots[i];
    const Node& node = partition.graph[slot.node];
    if (slot.storage != DataType::kFloat32 || slot.persists) continue;
    bool is_half = false;
    if (slot.buffer == BufferRole::kArena) {
      is_half = wants_halves && !has_lane_writes[i] && !needs_floats[slot.node.index];
      suits_image[i] = !has_lane_writes[i] && HasVectors(node.shape) && slot.bytes() > 0;
    } else if (slot.buffer == BufferRole::kConstants && is_weight[slot.node.index]) {
      suits_image[i] = HasVectors(node.shape) && slot.bytes() > 0;
      const std::span<const float> values = node.As<op::Constant>()->tensor->As<float>();
      if (const std::optional<int> offset = ByteOffset(values)) {
        slot.storage = DataType::kUint8;
        slot.byte_offset = *offset;
        continue;
      }
      is_half = (wants_halves && SuitHalves(values)) || AreHalves(values);
    }
    if (is_half) slot.storage = DataType::kFloat16;
  }
  if (wants_halves) AllowHalfProducts(partition, needs_floats);
  ChooseImages(partition, suits_image);
}

}  // namespace kiln
