#include "compiler/schedule/workload.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "compiler/codegen/dialect.h"
#include "compiler/codegen/ptx.h"
#include "compiler/kernels/geometry.h"
#include "compiler/partition/bytes.h"
#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

constexpr int kWidestRowSplit = 1024;
constexpr int kWidestDepthSplit = 64;
constexpr int64_t kFewestSuppressingThreads = 32;

// For each power of two, the least split that takes as few steps.
std::vector<int> DepthSplits(int64_t blocks) {
  std::set<int> splits = {1};
  for (int64_t limit = 2; limit < 2 * std::min<int64_t>(blocks, kWidestDepthSplit); limit *= 2) {
    splits.insert(static_cast<int>(DivideUp(blocks, DivideUp(blocks, limit))));
  }
  return {splits.begin(), splits.end()};
}

// A single row has nothing else to fill a GPU with, so it also takes all splits that sum in a tree.
std::vector<int> DepthSplits(const Geometry& geometry, int64_t blocks) {
  constexpr int kWidestTree = 256;
  std::vector<int> splits = DepthSplits(blocks);
  if (geometry.outer * geometry.run > 1) return splits;
  for (int split = 2; split < 2 * blocks && split <= kWidestTree; split *= 2) {
    if (SumsInTree(geometry, {split}) && std::ranges::count(splits, split) == 0)
      splits.push_back(split);
  }
  return splits;
}

// Each thread of a team holds up to four vectors of a head.
std::vector<Tile> QueryTiles(const Graph& graph, const Attention& attention,
                             const GpuTraits& traits) {
  const int64_t features =
      std::max(TermsOf(graph, graph[attention.scores]), graph[attention.result].shape.back());
  const auto vectors = static_cast<int>(std::bit_ceil<uint64_t>(DivideUp(features, kLanes)));
  std::vector<Tile> tiles;
  for (int each = 1; each <= std::min(vectors, kLanes); each *= 2) {
    // Its part of the query and of the result, and of four keys.
    const bool fits = tiles.empty() || (2 + kLanes) * each + 4 <= traits.vector_registers;
    if (vectors / each <= kLeastQueryThreads && fits) tiles.push_back({vectors / each, 1, each});
  }
  return tiles;
}

void AddMatrixTiles(const Geometry& geometry, int64_t depth, std::vector<Tile>& tiles) {
  for (const int split : DepthSplits(DivideUp(depth / kLanes, kQuadMembers))) {
    for (const auto& [rows, columns] : {std::pair(2, 2), {4, 2}, {8, 2}, {2, 4}, {4, 4}}) {
      const bool is_half_used = (rows == 2 || rows * kQuads < 2 * geometry.run) &&
                                (columns == 2 || columns * kQuadMembers < 2 * geometry.vectors);
      if (is_half_used) tiles.push_back({split, rows, columns, true});
    }
  }
}

// About how many a thread has in its registers at once: its sums, what one step loads, and
// addresses.
int64_t VectorsHeld(const Workload& work, Tile tile) {
  const int64_t addresses = 2;
  if (work.family == Family::kContract) {
    // Requantising ints takes each column's constants, and the parts of a wide product.
    const int64_t in_tail = work.has_ints ? tile.columns * std::llround(work.tail.loads) + 5 : 0;
    // Nibbles have sums of their own until they are scaled.
    const int64_t in_step =
        tile.rows + tile.columns + (work.has_nibbles ? tile.rows * (tile.columns + 1) + 2 : 0);
    return int64_t{tile.rows} * tile.columns + std::max(in_step, in_tail) + addresses;
  }
  if (work.family == Family::kMap) return tile.rows * std::llround(work.tail.loads) + addresses;
  const int64_t width = work.width <= kWidestUnrolledWindow ? work.width : 1;
  return tile.rows + (tile.rows - 1) * std::min(work.stride, width) + width + addresses;
}

std::vector<Tile> ListTiles(const Graph& graph, const Fusion& fusion, const Workload& work,
                            const GpuTraits& traits) {
  const Geometry geometry = MeasureBox(graph, fusion, fusion.domain);
  std::vector<Tile> tiles;
  if (fusion.attention)
    return fusion.attention->is_by_query ? QueryTiles(graph, *fusion.attention, traits) : tiles;
  if (WorksOnRows(fusion.family)) {
    for (int split = 1; split <= kWidestRowSplit && split < 2 * geometry.run; split *= 2) {
      // A suppression's threads hold its row between them.
      const bool is_enough = split >= std::min(geometry.run, kFewestSuppressingThreads);
      if (fusion.family != Family::kSuppress || is_enough) tiles.push_back({split});
    }
    return tiles;
  }
  const bool contracts = fusion.family == Family::kContract;
  const auto* conv = contracts ? graph[fusion.anchors[0]].As<op::Conv>() : nullptr;
  const bool shares_inputs = contracts && (conv == nullptr || conv->groups == 1);
  const int most_columns = shares_inputs && geometry.vectors > 1 ? 2 : 1;
  const int64_t most_rows = std::min<int64_t>(contracts ? 8 : 4, geometry.run);
  const int64_t blocks = contracts ? work.depth / (work.has_nibbles ? kNibblesInWord : kLanes) : 0;
  for (const int split : DepthSplits(geometry, blocks)) {
    for (int rows = 1; rows <= most_rows; rows *= 2) {
      for (int columns = 1; columns <= most_columns; ++columns) {
        const Tile tile = {split, rows, columns};
        if (rows * columns == 1 || VectorsHeld(work, tile) <= traits.vector_registers)
          tiles.push_back(tile);
      }
    }
  }
  // Warps that have no tile leave early, which the emulation of PTX does not allow.
  if (traits.takes_ptx && fusion.may_multiply_halves && most_columns > 1 && !work.has_nibbles &&
      work.depth % kLanes == 0) {
    AddMatrixTiles(geometry, work.depth, tiles);
  }
  return tiles;
}

void MeasureAnchor(const Partition& partition, const Fusion& fusion, Workload& work) {
  const Graph& graph = partition.graph;
  const Node& anchor = graph[fusion.anchors[0]];
  const auto* conv = anchor.As<op::Conv>();
  const auto* pool = anchor.As<op::Pool>();
  if (conv != nullptr || pool != nullptr) {
    const Window& window = conv != nullptr ? conv->window : pool->window;
    work.taps = ElementCount(window.size);
    work.width = window.size.back();
    work.stride = window.dilation.back() == 1 ? window.stride.back() : work.width;
  }
  if (anchor.Is<op::Conv, op::MatMul>()) {
    work.depth = graph[anchor.operands[1]].shape.end()[-2];
    const Node& operand = graph[anchor.operands[1]];
    const auto weights =
        fusion.reads.find(operand.Is<op::Dequantize>() ? operand.operands[0] : anchor.operands[1]);
    const int bits = weights == fusion.reads.end() ? 32 : partition[weights->second].element_bits();
    work.weight_bytes = static_cast<int>(DivideUp(bits, 8));
  }
  work.gathers_lanes = conv != nullptr && (work.depth > 1 || conv->groups != anchor.shape.back());
  work.has_ints = anchor.type == ValueType::kInt;
  work.has_nibbles = MultipliesNibbles(partition, fusion);
  work.reductions = static_cast<int>(fusion.anchors.size());
  work.prologue = MeasureInline(graph, fusion,
                                {fusion.attention ? fusion.attention->logits : anchor.operands[0]});
  if (anchor.Is<op::Suppress>()) {
    constexpr double kOverlapInstructions = 40;
    work.reductions = static_cast<int>(anchor.shape.back());
    work.prologue.arithmetic += kOverlapInstructions;
  }
  work.flops = ElementCount(fusion.domain) * work.taps * work.depth * work.reductions *
               (work.weight_bytes > 0 ? 2 : 1);
  if (fusion.attention) {
    const Node& scores = graph[fusion.attention->scores];
    work.flops += 2 * ElementCount(scores.shape) * TermsOf(graph, scores);
    // Most runs end well before the last key.
    if (fusion.attention->end && fusion.attention->is_by_query)
      work.depth = DivideUp(work.depth, 4);
  }
}

}  // namespace

Workload MeasureWorkload(const Partition& partition, const Fusion& fusion,
                         const GpuTraits& traits) {
  Workload work = {.family = fusion.family};
  if (!fusion.anchors.empty()) MeasureAnchor(partition, fusion, work);
  std::vector<NodeId> stored;
  stored.reserve(fusion.stores.size());
  for (const Store& store : fusion.stores) stored.push_back(store.value);
  work.tail = MeasureInline(partition.graph, fusion, std::move(stored));
  work.tiles = ListTiles(partition.graph, fusion, work, traits);
  for (const NodeId id : fusion.nodes) {
    if (partition.graph[id].Is<op::Map>()) work.flops += ElementCount(partition.graph[id].shape);
  }
  for (const auto& [node, id] : fusion.reads) {
    const Slot& slot = partition[id];
    if (slot.buffer != BufferRole::kConstants) continue;
    work.constant_bytes += RoundUp(slot.bytes(), kSlotAlignment);
  }
  return work;
}

}  // namespace kiln
