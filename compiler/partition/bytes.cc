#include "compiler/partition/bytes.h"

#include <algorithm>
#include <set>

#include "compiler/codegen/dialect.h"
#include "compiler/graph/index.h"
#include "compiler/partition/node_traits.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

// By node: the most anchors on a way to it.
std::vector<int> FindDepths(const Graph& graph) {
  std::vector<int> depths;
  for (const Node& node : graph.nodes()) {
    int depth = 0;
    for (const NodeId operand : node.operands) depth = std::max(depth, depths[operand.index]);
    depths.push_back(FamilyOf(graph, node) == Family::kMap ? depth : depth + 1);
  }
  return depths;
}

Shape ExtentsIn(ByteOrder order, Shape shape, int in_word = kLanes) {
  const int64_t depth = shape.end()[-2];
  const int64_t columns = shape.back();
  const bool by_columns = order == ByteOrder::kByColumns;
  shape.end()[-2] = by_columns ? columns : depth / in_word;
  shape.back() = by_columns ? RoundUp(depth, kLanes) : RoundUp(columns, kLanes) * in_word;
  return shape;
}

// Unset unless the weights have codes of 4 bits whose blocks are whole words along the depth.
std::optional<NodeId> NibblesOf(const Graph& graph, NodeId weights) {
  const Node& node = graph[weights];
  const auto* dequantize = node.As<op::Dequantize>();
  if (dequantize == nullptr || node.rank() < 2 ||
      BitsOf(EncodingOf(graph[node.operands[0]])) != 4 ||
      node.shape.end()[-2] % kNibblesInWord != 0 ||
      dequantize->block.end()[-2] % kNibblesInWord != 0) {
    return std::nullopt;
  }
  return node.operands[0];
}

}  // namespace

std::vector<bool> FindWideningMaps(const Graph& graph, const std::vector<Readers>& readers) {
  const std::vector<ValueRange> ranges = FindValueRanges(graph);
  const std::vector<int> depths = FindDepths(graph);
  const auto is_bytes = [&](NodeId id) { return FitsByte(graph[id], ranges[id.index]); };
  // Whether it meets the result of a later kernel while it is wide, as a shortcut does.
  std::vector<bool> must_wait(graph.size());
  std::vector<bool> widens(graph.size());
  for (NodeId id = {graph.size() - 1}; id.index >= 0; --id.index) {
    if (!graph[id].Is<op::Map>() || is_bytes(id)) continue;
    const auto [count, reader, allowance] = readers[id.index];
    must_wait[id.index] = count == 1 && reader.index >= 0 && graph[reader].Is<op::Map>() &&
                          (must_wait[reader.index] || depths[reader.index] > depths[id.index]);
    widens[id.index] = std::ranges::all_of(graph[id].operands, [&](NodeId x) {
      return graph[x].Is<op::Constant>() ||
             (is_bytes(x) && (readers[x.index].count > 1 || must_wait[id.index]));
    });
  }
  return widens;
}

void AllowByteProducts(Partition& partition, const std::vector<ValueRange>& ranges) {
  const ByteOrder order = partition.options.byte_order;
  if (order == ByteOrder::kAsNode) return;
  const Graph& graph = partition.graph;
  std::vector<int> other_uses = CountUses(graph);
  std::vector<Fusion*> products;
  for (Fusion& fusion : partition.fusions) {
    if (fusion.family != Family::kContract) continue;
    const NodeId inputs = graph[fusion.anchors[0]].operands[0];
    const NodeId weights = graph[fusion.anchors[0]].operands[1];
    if (FitsByte(graph[inputs], ranges[inputs.index]) &&
        EncodingOf(graph[weights]) == Encoding::kInt8 &&
        (order == ByteOrder::kByColumns || graph[weights].shape.end()[-2] % kLanes == 0)) {
      --other_uses[weights.index];
      products.push_back(&fusion);
    }
  }
  for (Fusion* fusion : products) {
    const NodeId weights = graph[fusion->anchors[0]].operands[1];
    if (other_uses[weights.index] > 0) continue;
    fusion->multiplies_bytes = true;
    partition.slots[fusion->reads.at(weights).index] = {
        .buffer = BufferRole::kConstants,
        .node = weights,
        .extents = ExtentsIn(order, graph[weights].shape),
        .storage = DataType::kInt32,
        .field_bits = 8,
        .order = order};
  }
}

void PutNibblesInWords(Partition& partition) {
  const Graph& graph = partition.graph;
  std::set<NodeId> chosen;
  for (const Node& node : graph.nodes()) {
    const auto* gather = node.As<op::Gather>();
    if (!node.Is<op::MatMul>() &&
        (gather == nullptr || gather->axis + 1 != graph[node.operands[0]].rank())) {
      continue;
    }
    if (const auto codes = NibblesOf(graph, node.operands[gather != nullptr ? 0 : 1]))
      chosen.insert(*codes);
  }
  for (Slot& slot : partition.slots) {
    if (slot.buffer != BufferRole::kConstants || !chosen.contains(slot.node)) continue;
    slot.order = ByteOrder::kByWords;
    slot.extents = ExtentsIn(slot.order, graph[slot.node].shape, kNibblesInWord);
  }
}

bool MultipliesNibbles(const Partition& partition, const Fusion& fusion) {
  if (fusion.family != Family::kContract) return false;
  const Node& anchor = partition.graph[fusion.anchors[0]];
  return anchor.Is<op::MatMul>() && NibblesOf(partition.graph, anchor.operands[1]);
}

}  // namespace kiln
