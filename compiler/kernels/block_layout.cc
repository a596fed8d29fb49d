#include "compiler/kernels/block_layout.h"

#include <algorithm>
#include <numeric>

#include "compiler/partition/bytes.h"
#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

// The chunks that fill all banks once, and the rows after which a swizzle repeats.
constexpr int kChunksInBanks = 8;

class BlockPlanner {
 public:
  BlockPlanner(const Partition& partition, const Fusion& fusion, BlockLayout& layout)
      : partition_(partition),
        fusion_(fusion),
        layout_(layout),
        block_(layout.block),
        instruction_(layout.instruction),
        factors_(FactorsOf(partition.graph, fusion)) {}

  // Returns the columns of the results.
  int PlanProduct() {
    const Node& weights = partition_.graph[factors_[1]];
    const int64_t depth = weights.shape.end()[-2];
    const int64_t taps = TermsOf(partition_.graph, partition_.graph[fusion_.anchors[0]]) / depth;
    layout_.steps = DivideUp(taps * RoundUp(depth, kLanes), block_.depth);
    layout_.streams[0] = Stream(factors_[0], -1, block_.rows, block_.depth);
    const bool unpacks =
        instruction_.factors == Factors::kHalves && MultipliesNibbles(partition_, fusion_);
    if (unpacks || instruction_.factors == Factors::kBytes) layout_.form = RightRows::kOneColumn;
    layout_.streams[1] = layout_.form == RightRows::kOneColumn
                             ? Stream(factors_[1], -2, block_.columns, block_.depth)
                             : Stream(factors_[1], -1, block_.depth, block_.columns, block_.across);
    layout_.streams[1].is_unpacked = unpacks;
    RepeatForStages();
    layout_.lag = instruction_.unit == MatrixUnit::kWarpGroup && block_.stages >= 4 ? 1 : 0;
    layout_.sums = block_.rows * block_.columns / layout_.threads;
    return block_.columns;
  }

  int PlanAttention() {
    const Graph& graph = partition_.graph;
    const auto depth =
        static_cast<int>(RoundUp(graph[factors_[0]].shape.back(), instruction_.depth));
    const auto width = static_cast<int>(
        RoundUp(fusion_.domain.back(), int64_t{instruction_.columns} * block_.across));
    layout_.steps = DivideUp(graph[factors_[1]].shape.back(), block_.columns);
    layout_.streams[0] = Stream(factors_[1], -2, block_.columns, depth);
    layout_.streams[1] = Stream(factors_[2], -1, block_.columns, width);
    RepeatForStages();
    layout_.queries = Stream(factors_[0], -1, block_.rows, depth);
    if (instruction_.unit == MatrixUnit::kPlain) layout_.weights = Add(block_.rows, block_.columns);
    layout_.sums = block_.rows * (block_.columns + width) / layout_.threads;
    return width;
  }

  void PlanResults(int columns) {
    const int chunks = columns / kLanes;
    // A warp stores pairs in eight rows.
    Panel& results =
        layout_.results = {.rows = block_.rows,
                           .chunks = chunks,
                           .pitch = IsPtx(instruction_.unit) ? chunks + 2 : chunks | 1};
    while (results.size() * kVectorBytes > instruction_.shared_bytes &&
           results.rows % (2 * instruction_.rows) == 0) {
      results.rows /= 2;
      layout_.slabs *= 2;
    }
    layout_.shared_vectors = std::max(used_, results.size());
  }

 private:
  // Each of `teams` takes its own columns.
  Panel Add(int rows, int columns, int teams = 1) {
    const int chunks = columns / ElementsInChunk(instruction_.factors);
    const bool is_swizzled = instruction_.unit == MatrixUnit::kWarpGroup;
    Panel panel = {used_, rows, chunks,
                   is_swizzled ? std::gcd(chunks / teams, kChunksInBanks) : chunks | 1,
                   is_swizzled};
    used_ += panel.size();
    return panel;
  }

  StreamedPanel Stream(NodeId node, int axis, int rows, int columns, int teams = 1) {
    const FactorOperand operand = {node, partition_.graph[node].rank() + axis,
                                   instruction_.factors};
    const bool is_stored = HasStoredChunks(partition_, fusion_, operand);
    return {operand, Add(rows, columns, teams), is_stored, is_stored && IsPtx(instruction_.unit),
            !is_stored && GathersElements(partition_.graph, fusion_, operand)};
  }

  void RepeatForStages() {
    layout_.stage_size = used_;
    used_ *= block_.stages;
  }

  const Partition& partition_;
  const Fusion& fusion_;
  BlockLayout& layout_;
  const Block& block_;
  const MatrixInstruction& instruction_;
  const std::vector<NodeId> factors_;
  int64_t used_ = 0;
};

}  // namespace

int64_t Panel::size() const {
  if (!is_swizzled) return int64_t{rows} * pitch;
  return RoundUp(int64_t{rows} * chunks, int64_t{kChunksInBanks} * kChunksInBanks);
}

Index Panel::At(KernelBuilder& k, const Index& row, const Index& chunk) const {
  if (!is_swizzled) return offset + row * pitch + chunk;
  const Index column = chunk % pitch;
  const Index pattern = row * pitch / kChunksInBanks % pitch;
  const Expr swizzled = k.Remember(MixHash(column.Hash(), pattern.Hash()), [&] {
    const Expr first = k.FromIndex(column);
    return k.Apply(ScalarOp::kXor, {first, k.FromIndex(pattern)});
  });
  return offset + (chunk / pitch * rows + row) * pitch +
         Index::Variable(swizzled.text, 0, pitch - 1);
}

int BlockLayout::registers() const {
  // Addresses, and what a step loads. Floats on a warp have two parts each.
  constexpr int kOthers = 40;
  int held = 0;
  for (const StreamedPanel& stream : streams) {
    const auto chunks = static_cast<int>(DivideUp(stream.panel.size(), threads));
    held += chunks * (stream.is_copied ? 2 : kLanes + 2);
  }
  if (instruction.unit != MatrixUnit::kWarpGroup) held += sums / 2;
  if (instruction.unit == MatrixUnit::kWarp && instruction.factors == Factors::kFloats)
    held += sums;
  return sums + held + kOthers;
}

Factors FactorsFor(const Fusion& fusion, MatrixUnit unit) {
  if (fusion.multiplies_bytes) return Factors::kBytes;
  return fusion.may_multiply_halves && unit != MatrixUnit::kPlain ? Factors::kHalves
                                                                  : Factors::kFloats;
}

std::optional<BlockLayout> LayOutBlock(const Partition& partition, const Fusion& fusion,
                                       const Config& config,
                                       std::span<const MatrixInstruction> instructions) {
  const Block& block = config.block.value();
  const auto instruction = std::ranges::find_if(instructions, [&](const MatrixInstruction& each) {
    return each.unit == block.unit && each.factors == FactorsFor(fusion, block.unit);
  });
  if (instruction == instructions.end() || config.threads % (instruction->team * block.across) != 0)
    return std::nullopt;
  BlockLayout layout = {block, config.threads, *instruction};
  if (block.rows % (layout.teams_down() * instruction->rows) != 0 ||
      block.columns % (block.across * instruction->columns) != 0 ||
      block.depth % instruction->depth != 0) {
    return std::nullopt;
  }
  BlockPlanner planner(partition, fusion, layout);
  planner.PlanResults(fusion.attention ? planner.PlanAttention() : planner.PlanProduct());
  layout.lead = block.stages - 1 - layout.lag;
  return layout;
}

int64_t CountBlocks(const Graph& graph, const Fusion& fusion, const Block& block) {
  const auto [outer, run, vectors] = MeasureBox(graph, fusion, fusion.domain);
  return outer * DivideUp(run, block.rows) *
         (fusion.attention ? 1 : DivideUp(vectors * kLanes, block.columns));
}

}  // namespace kiln
