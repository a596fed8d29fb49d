#include "compiler/schedule/blocks.h"

#include <algorithm>

#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

// A smaller product is over before its first panels have come.
constexpr uint64_t kFewestBlockFlops = 1 << 25;

// A team's part of a block, and how many teams there are down and across.
struct TeamGrid {
  int rows, columns, down, across;
};

std::vector<TeamGrid> ProductGrids(MatrixUnit unit) {
  if (unit == MatrixUnit::kPlain) {
    return {{4, 4, 8, 8},  {4, 4, 16, 8},  {4, 4, 16, 16}, {4, 4, 32, 4}, {8, 4, 8, 16},
            {8, 4, 16, 8}, {8, 4, 16, 16}, {8, 8, 8, 16},  {8, 8, 16, 8}, {8, 8, 16, 16}};
  }
  if (unit != MatrixUnit::kWarpGroup) {
    return {{16, 16, 2, 2}, {16, 32, 4, 1}, {16, 16, 4, 2}, {32, 16, 4, 1}, {16, 32, 2, 2},
            {32, 32, 2, 2}, {16, 32, 4, 2}, {32, 32, 4, 1}, {32, 32, 4, 2}, {32, 32, 2, 4},
            {32, 48, 2, 2}, {32, 64, 2, 2}, {32, 64, 4, 1}, {32, 64, 4, 2}, {64, 64, 2, 2}};
  }
  std::vector<TeamGrid> grids;
  for (const int columns : {16, 32, 48, 64, 96, 128, 192, 256}) {
    for (const int down : {1, 2, 3}) grids.push_back({64, columns, down, 1});
    if (columns >= 32 && columns <= 96) grids.push_back({64, columns, 1, 2});
    if (columns <= 64 && columns != 48) grids.push_back({128, columns, 2, 1});
  }
  return grids;
}

// The columns are keys. No thread has more than four rows.
std::vector<TeamGrid> AttentionGrids(MatrixUnit unit) {
  constexpr int kLeast = kLeastAttentionBlock;
  switch (unit) {
    case MatrixUnit::kPlain:
      return {
          {1, kLeast * kLeast / kLeastAttentionThreads, kLeast, kLeastAttentionThreads / kLeast},
          {1, 4, 16, 8},
          {2, 4, 16, 4},
          {2, 4, 16, 8},
          {4, 4, 8, 8},
          {4, 4, 16, 8},
          {4, 8, 16, 8},
          {4, 4, 16, 16}};
    case MatrixUnit::kWarp:
      return {{16, 32, 1, 1}, {16, 64, 1, 1}, {16, 32, 2, 1}, {16, 64, 2, 1},
              {16, 16, 4, 1}, {16, 32, 4, 1}, {16, 64, 4, 1}, {16, 32, 6, 1},
              {16, 64, 6, 1}, {16, 32, 8, 1}, {32, 32, 4, 1}, {32, 64, 4, 1}};
    case MatrixUnit::kWarpGroup:
      return {{64, 32, 1, 1},  {64, 64, 1, 1}, {64, 128, 1, 1},
              {64, 192, 1, 1}, {64, 64, 2, 1}, {64, 128, 2, 1}};
    default:
      return {};
  }
}

class BlockLister {
 public:
  BlockLister(const Partition& partition, const Fusion& fusion, const Workload& work,
              const GpuInfo& gpu)
      : partition_(partition),
        fusion_(fusion),
        work_(work),
        gpu_(gpu),
        traits_(TraitsOf(gpu)),
        instructions_(MatrixInstructionsOf(gpu)) {}

  std::vector<BlockLayout> List() && {
    for (const MatrixInstruction& instruction : instructions_) {
      if (instruction.factors != FactorsFor(fusion_, instruction.unit)) continue;
      if (fusion_.attention) {
        for (const TeamGrid& grid : AttentionGrids(instruction.unit))
          AddStages(instruction, grid, 0);
      } else if (instruction.unit != MatrixUnit::kPlain || traits_.has_fast_shared_memory) {
        AddProducts(instruction);
      }
    }
    return std::move(found_);
  }

 private:
  void AddProducts(const MatrixInstruction& instruction) {
    const Geometry geometry = MeasureBox(partition_.graph, fusion_, fusion_.domain);
    const int64_t whole_depth = work_.taps * RoundUp(work_.depth, kLanes);
    const bool has_long_steps = instruction.unit == MatrixUnit::kWarpGroup;
    for (const TeamGrid& grid : ProductGrids(instruction.unit)) {
      const bool is_half_used = grid.rows * grid.down < 2 * geometry.run &&
                                grid.columns * grid.across < 2 * kLanes * geometry.vectors;
      for (int chunks = has_long_steps ? 16 : 8; chunks >= 2 && is_half_used; chunks /= 2) {
        const int depth = chunks * ElementsInChunk(instruction.factors);
        // Short steps only serve a depth that longer ones would pad.
        const bool is_short = chunks < (has_long_steps ? 8 : 4);
        if (depth < 2 * whole_depth &&
            (!is_short || RoundUp(whole_depth, 2 * int64_t{depth}) * 8 > whole_depth * 9))
          AddStages(instruction, grid, depth);
      }
    }
  }

  void AddStages(const MatrixInstruction& instruction, const TeamGrid& grid, int depth) {
    const int threads = grid.down * grid.across * instruction.team;
    for (const int stages : {1, 2, 3, 4, 6}) {
      const Block block = {
          instruction.unit, grid.rows * grid.down, grid.columns * grid.across, depth, stages,
          grid.across};
      const auto layout =
          LayOutBlock(partition_, fusion_, {.threads = threads, .block = block}, instructions_);
      if (!layout || stages > layout->steps + layout->lag) continue;
      const bool is_least = fusion_.attention && found_.empty();
      // Loads that pass through registers can be only one step ahead.
      const bool is_copied = std::ranges::any_of(layout->streams, &StreamedPanel::is_copied);
      const bool suits_loads = is_copied ? stages > 1 || layout->steps == 1 : stages <= 2;
      if (is_least || (suits_loads && Fits(*layout))) found_.push_back(*layout);
    }
  }

  bool Fits(const BlockLayout& layout) const {
    const int registers = traits_.registers > 0
                              ? std::min(traits_.registers / layout.threads, kMostRegisters)
                              : kMostRegisters;
    // An attention's threads may need a vector each to share their rows.
    const bool shares_rows =
        fusion_.attention && traits_.subgroup_size < std::max(layout.block.across, kLanes);
    const int64_t vectors = layout.shared_vectors + (shares_rows ? layout.threads : 0);
    const int64_t iterations =
        layout.steps * (layout.streams[0].panel.chunks + layout.block.columns / kLanes + 4);
    return layout.threads <= traits_.group_size && layout.registers() <= registers &&
           2 * layout.sums <= kLanes * traits_.vector_registers &&
           vectors * kVectorBytes <= layout.instruction.shared_bytes &&
           (gpu_.limits.loop_iterations == 0 || iterations * 10 <= gpu_.limits.loop_iterations * 9);
  }

  const Partition& partition_;
  const Fusion& fusion_;
  const Workload& work_;
  const GpuInfo& gpu_;
  const GpuTraits traits_;
  const std::vector<MatrixInstruction> instructions_;
  std::vector<BlockLayout> found_;
};

}  // namespace

std::vector<BlockLayout> ListBlocks(const Partition& partition, const Fusion& fusion,
                                    const Workload& work, const GpuInfo& gpu) {
  if (fusion.family == Family::kContract) {
    const Node& anchor = partition.graph[fusion.anchors[0]];
    const auto* conv = anchor.As<op::Conv>();
    if (work.flops < kFewestBlockFlops || (conv != nullptr && conv->groups > 1) ||
        (anchor.type == ValueType::kInt && !fusion.multiplies_bytes)) {
      return {};
    }
  } else if (!fusion.attention || fusion.attention->is_by_query) {
    return {};
  }
  return BlockLister(partition, fusion, work, gpu).List();
}

}  // namespace kiln
