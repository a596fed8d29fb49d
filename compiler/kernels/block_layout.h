#pragma once

#include <array>
#include <optional>

#include "compiler/kernels/config.h"
#include "compiler/kernels/geometry.h"
#include "compiler/kernels/runs.h"

// How a block lies in shared memory and registers. The kernels and the cost model share it.
namespace kiln {

// A matrix in the pool of ints. Sizes and positions count chunks.
struct Panel {
  Index offset;
  int rows = 0;
  int chunks = 0;
  // Rows lie this far apart, so that a column's chunks are in different banks.
  int pitch = 0;
  // Warp groups want that done another way: the panel is cut into slabs of `pitch` chunks, in which
  // a chunk's number is XORed with bits of its row's.
  bool is_swizzled = false;

  int64_t size() const;
  Index At(KernelBuilder& k, const Index& row, const Index& chunk) const;
};

// A panel that each step fills anew.
struct StreamedPanel {
  FactorOperand operand;
  // Of the first stage.
  Panel panel;
  // Whether its chunks lie in memory as they are, and whether they come without passing registers.
  bool is_stored = false;
  bool is_copied = false;
  bool is_gathered = false;
  // Whether each chunk is a word of 4-bit weights. Those of neighbouring rows lie side by side.
  bool is_unpacked = false;
};

// What a row of a product's right panel holds.
enum class RightRows : uint8_t { kOneDepth, kOneColumn };

struct BlockLayout {
  Block block;
  int threads = 1;
  MatrixInstruction instruction;
  // Along the depth, or an attention's keys.
  int64_t steps = 1;
  // How many steps loads run ahead. The products of `lag` steps may be unfinished meanwhile.
  int lead = 0;
  int lag = 0;
  // Inputs and weights, or keys and values. One stage of both takes `stage_size`.
  std::array<StreamedPanel, 2> streams;
  int64_t stage_size = 0;
  RightRows form = RightRows::kOneDepth;
  // An attention's queries, and its weights unless registers can pass those on.
  StreamedPanel queries;
  Panel weights;
  // Where the results go in the end, in the place of all those: a `slabs`th of the rows at a time.
  Panel results;
  int slabs = 1;
  int64_t shared_vectors = 0;
  // The floats or ints that each thread holds.
  int sums = 0;

  int teams_down() const { return threads / instruction.team / block.across; }
  // About what a thread needs.
  int registers() const;
};

// What the fusion multiplies with that unit.
Factors FactorsFor(const Fusion& fusion, MatrixUnit unit);

// Unset if the device lacks the unit, or its teams cannot share the block. It may need more shared
// memory than there is.
std::optional<BlockLayout> LayOutBlock(const Partition& partition, const Fusion& fusion,
                                       const Config& config,
                                       std::span<const MatrixInstruction> instructions);

int64_t CountBlocks(const Graph& graph, const Fusion& fusion, const Block& block);

}  // namespace kiln
