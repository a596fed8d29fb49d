#include "compiler/partition/storage.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/byte_weights.h"
#include "compiler/partition/node_traits.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

bool AreHalves(std::span<const float> values) {
  // A loop that may stop at any element is not vectorised.
  constexpr size_t kRun = 1024;
  int misses = 0;
  for (size_t start = 0; start < values.size() && misses == 0; start += kRun) {
    for (const float x : values.subspan(start, std::min(kRun, values.size() - start))) {
      misses += static_cast<int>(HalfToFloat(FloatToHalf(x)) != x);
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

bool GrowsQuickly(const Node& node) {
  const auto* map = node.As<op::Map>();
  if (map == nullptr) return false;
  const bool is_square = map->op == ScalarOp::kMul && node.operands[0] == node.operands[1];
  return is_square || map->op == ScalarOp::kPow || map->op == ScalarOp::kExp;
}

// By node: sums and converted integers, and what is computed from them element by element.
std::vector<bool> FindWideValues(const Graph& graph) {
  std::vector<bool> is_wide(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    const auto passes_width = [&](NodeId operand) {
      const bool is_copy_of_growth = !node.Is<op::Map>() && GrowsQuickly(graph[operand]);
      return (is_wide[operand.index] || is_copy_of_growth) &&
             (!node.Is<op::Map>() || graph[operand].shape == node.shape);
    };
    if (node.Is<op::Reduce, op::Scan>() || node.type == ValueType::kInt) {
      is_wide[index] = true;
    } else if (node.Is<op::Gather>()) {
      is_wide[index] = passes_width(node.operands[0]);
    } else if (!node.Is<op::Conv, op::MatMul, op::Pool>() && node.type == ValueType::kFloat) {
      is_wide[index] = std::ranges::any_of(node.operands, passes_width);
    }
  }
  return is_wide;
}

// Halving a tiny tensor saves neither memory nor time, and its few rounding errors do not average
// out in the next layer.
void WidenTinyValues(const Partition& partition, std::vector<bool>& is_wide) {
  constexpr int64_t kMostElements = 8192;
  constexpr int64_t kTimesSmaller = 64;
  int64_t largest = 0;
  for (const Slot& slot : partition.slots) {
    if (slot.buffer == BufferRole::kArena) largest = std::max(largest, ElementCount(slot.extents));
  }
  const int64_t tiny = std::min(kMostElements, largest / kTimesSmaller);
  for (int index = 0; index < partition.graph.size(); ++index) {
    if (ElementCount(partition.graph.nodes()[index].shape) <= tiny) is_wide[index] = true;
  }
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

void AllowHalfProducts(Partition& partition, const std::vector<bool>& is_wide) {
  for (Fusion& fusion : partition.fusions) {
    if (fusion.family != Family::kContract) continue;
    const auto suits_halves = [&](NodeId id) {
      const Node& node = partition.graph[id];
      if (!node.Is<op::Constant>()) return !is_wide[id.index] && !GrowsQuickly(node);
      if (IsLiteral(node)) return false;
      const Slot& slot = partition[fusion.reads.at(id)];
      constexpr int kExactHalfIntegers = 2048;
      return slot.storage != DataType::kFloat32 && std::abs(slot.byte_offset) < kExactHalfIntegers;
    };
    fusion.may_multiply_halves =
        std::ranges::all_of(partition.graph[fusion.anchors[0]].operands, suits_halves);
  }
}

}  // namespace

void ChooseStorage(Partition& partition) {
  const bool wants_halves = partition.precision == Precision::kF16;
  std::vector<bool> is_wide = FindWideValues(partition.graph);
  WidenTinyValues(partition, is_wide);
  const std::vector<bool> is_weight = FindWeights(partition.graph);
  const std::vector<bool> has_lane_writes = FindLaneWrites(partition);
  for (size_t i = 0; i < partition.slots.size(); ++i) {
    Slot& slot = partition.slots[i];
    const Node& node = partition.graph[slot.node];
    if (slot.storage != DataType::kFloat32 || slot.persists) continue;
    bool is_half = false;
    if (slot.buffer == BufferRole::kArena) {
      is_half =
          wants_halves && !has_lane_writes[i] && !is_wide[slot.node.index] && !GrowsQuickly(node);
    } else if (slot.buffer == BufferRole::kConstants && is_weight[slot.node.index]) {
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
  if (wants_halves) AllowHalfProducts(partition, is_wide);
}

}  // namespace kiln
