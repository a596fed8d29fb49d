#include "compiler/partition/storage.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/graph/constants.h"
#include "compiler/graph/ranges.h"
#include "compiler/partition/bytes.h"
#include "compiler/partition/float_values.h"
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

bool AreHalves(const Tensor& floats) {
  const std::span<const float> values = floats.As<float>();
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
bool SuitsHalves(float largest) { return largest >= 0x1p-9F && largest <= kLargestHalf; }

// No weight of an op::Dequantize is larger.
float MagnitudeBound(const Graph& graph, const Node& node) {
  const Node& codes = graph[node.operands[0]];
  const Encoding encoding = EncodingOf(codes);
  const float code = IsInteger(encoding)
                         ? static_cast<float>((1 << BitsOf(encoding)) + LeastOf(encoding))
                         : LargestMagnitude(codes);
  return (code + LargestMagnitude(graph[node.operands[2]])) *
         LargestMagnitude(graph[node.operands[1]]);
}

// Such weights are scaled after the sum, which would overflow a half.
bool AreUnscaled(const Graph& graph, const Node& node) {
  if (node.Is<op::Dequantize>()) return IsLiteral(graph[node.operands[1]]);
  return IsInteger(EncodingOf(node));
}

void StoreAsPacked(Encoding encoding, Slot& slot) {
  slot.code_offset = LeastOf(encoding);
  if (encoding == Encoding::kFloat16) {
    slot.storage = DataType::kFloat16;
  } else if (BitsOf(encoding) == 8) {
    slot.storage = DataType::kUint8;
  } else {
    slot.storage = DataType::kInt32;
    slot.field_bits = BitsOf(encoding);
  }
}

// By slot.
std::vector<bool> FindLaneWrites(const Partition& partition) {
  std::vector<bool> has_lane_writes(partition.slots.size());
  const auto keeps_vectors = [&](ViewStep step) { return KeepsVectors(partition.graph, step); };
  for (const Fusion& fusion : partition.fusions) {
    for (const Store& store : fusion.stores) {
      if (WritesLanes(fusion.family) || !HasVectors(partition.graph[store.value].shape) ||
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
      const NodeId held =
          graph[operand].Is<op::Dequantize>() ? graph[operand].operands[0] : operand;
      is_weight[held.index] = graph[held].Is<op::Constant>();
    }
  }
  return is_weight;
}

// By node: intermediates in memory, weights, and what a contraction multiplies.
std::vector<bool> FindRoundable(const Partition& partition, std::vector<bool> is_weight) {
  std::vector<bool> may_round = std::move(is_weight);
  for (const Slot& slot : partition.slots) {
    if (slot.buffer == BufferRole::kArena) may_round[slot.node.index] = true;
  }
  for (const Fusion& fusion : partition.fusions) {
    for (const NodeId id : FactorsOf(partition.graph, fusion)) may_round[id.index] = true;
  }
  return may_round;
}

void AllowHalfProducts(Partition& partition, const std::vector<bool>& needs_floats) {
  for (Fusion& fusion : partition.fusions) {
    const std::vector<NodeId> operands = FactorsOf(partition.graph, fusion);
    if (operands.empty() || partition.graph[operands[0]].type != ValueType::kFloat) continue;
    const auto suits_halves = [&](NodeId id) {
      const Node& node = partition.graph[id];
      if (node.Is<op::Dequantize>()) {
        return !needs_floats[id.index] && SuitsHalves(MagnitudeBound(partition.graph, node));
      }
      if (!node.Is<op::Constant>()) return !needs_floats[id.index];
      if (IsLiteral(node)) return false;
      if (EncodingOf(node) == Encoding::kBfloat16) {
        return !needs_floats[id.index] && SuitsHalves(LargestMagnitude(node));
      }
      return partition[fusion.reads.at(id)].storage != DataType::kFloat32;
    };
    const auto is_unscaled = [&](NodeId id) {
      const auto read = fusion.reads.find(id);
      return AreUnscaled(partition.graph, partition.graph[id]) ||
             (read != fusion.reads.end() && partition[read->second].storage == DataType::kUint8);
    };
    fusion.may_multiply_halves = std::ranges::all_of(operands, suits_halves);
    fusion.sums_runs_in_halves =
        fusion.may_multiply_halves && !fusion.attention && !needs_floats[fusion.anchors[0].index] &&
        partition.options.precision == Precision::kF16Fast &&
        partition.options.has_half_arithmetic && std::ranges::none_of(operands, is_unscaled);
  }
}

}  // namespace

void ChooseStorage(Partition& partition) {
  const bool wants_halves = partition.options.precision != Precision::kF32;
  const std::vector<bool> is_weight = FindWeights(partition.graph);
  const std::vector<bool> needs_floats =
      wants_halves ? FindFloatValues(partition, FindRoundable(partition, is_weight))
                   : std::vector(partition.graph.size(), true);
  const std::vector<bool> has_lane_writes = FindLaneWrites(partition);
  const std::vector<ValueRange> ranges = FindValueRanges(partition.graph);
  std::vector<bool> suits_image(partition.slots.size());
  for (size_t i = 0; i < partition.slots.size(); ++i) {
    Slot& slot = partition.slots[i];
    const Node& node = partition.graph[slot.node];
    if (slot.buffer == BufferRole::kConstants && IsPacked(node)) {
      StoreAsPacked(EncodingOf(node), slot);
      suits_image[i] = is_weight[slot.node.index] && node.type == ValueType::kFloat &&
                       HasVectors(node.shape) && slot.field_bits == 0;
      continue;
    }
    if (slot.buffer == BufferRole::kArena && !slot.persists && !has_lane_writes[i] &&
        FitsByte(node, ranges[slot.node.index])) {
      slot.storage = DataType::kUint8;
    }
    if (slot.storage != DataType::kFloat32 || slot.persists) continue;
    bool is_half = false;
    if (slot.buffer == BufferRole::kArena) {
      is_half = !has_lane_writes[i] && !needs_floats[slot.node.index];
      suits_image[i] = !has_lane_writes[i] && HasVectors(node.shape) && slot.bytes() > 0;
    } else if (slot.buffer == BufferRole::kConstants && is_weight[slot.node.index]) {
      suits_image[i] = HasVectors(node.shape) && slot.bytes() > 0;
      is_half = (!needs_floats[slot.node.index] && SuitsHalves(LargestMagnitude(node))) ||
                AllParts(node, AreHalves);
    }
    if (is_half) slot.storage = DataType::kFloat16;
  }
  if (wants_halves) AllowHalfProducts(partition, needs_floats);
  AllowByteProducts(partition, ranges);
  PutNibblesInWords(partition);
  ChooseImages(partition, suits_image);
}

}  // namespace kiln
