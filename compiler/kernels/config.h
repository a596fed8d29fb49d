#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/target/matrix_units.h"

// The choices that change a kernel's speed, and its result only by rounding.
namespace kiln {

// How one fusion's work is dealt out to threads.
struct Tile {
  // The threads that share one reduction.
  int split = 1;
  // What a thread computes: so many positions, times so many vectors of the innermost axis.
  int rows = 1;
  int columns = 1;
  // Whether whole warps compute their tiles together on matrix cores. Rows and columns are even.
  bool on_matrix_cores = false;

  auto operator<=>(const Tile&) const = default;
};

// What a work group computes at once, of a product whose factors pass through shared memory.
struct Block {
  MatrixUnit unit = MatrixUnit::kPlain;
  // Of an attention, these are queries and keys, and it has no depth.
  int rows = 1;
  int columns = 1;
  // Of one step.
  int depth = 0;
  // The steps that shared memory holds. With one, loads and arithmetic take turns.
  int stages = 1;
  // How many of the unit's teams lie side by side along the columns.
  int across = 1;

  auto operator<=>(const Block&) const = default;
};

// A chain cuts its tensors into patches along the three axes before the innermost: batch, height
// and width for an image. A tensor of lower rank lacks the first ones.
inline constexpr int kPatchAxes = 3;
using PatchGrid = std::array<int64_t, kPatchAxes>;

struct Config {
  // In a work group; a power of two, unless it has a block.
  int threads = 1;
  // For a chain, the patches along each axis. Each has a work group.
  PatchGrid grid = {1, 1, 1};
  // One for each stage.
  std::vector<Tile> tiles;
  // In place of tiles, for a fusion that has a launch to itself.
  std::optional<Block> block;
  // For a chain with one patch: its last stage has the groups that it would have alone, and each of
  // those runs the earlier stages whole.
  bool spreads = false;

  bool operator==(const Config&) const = default;
};

// What tuning records hold: "t128-k4m2n1", or for a chain "t512-g1x7x7-k1m1n1-k8m1n2". A "w"
// ends a tile on matrix cores, and an "o" stands for the grid of a chain that spreads. A block is
// "t128-h128x64x64s4a1", and starts with its unit: "p", "f", "h" or "c".
std::string ToString(const Config& config);
// Unset unless ToString could have given `text`.
std::optional<Config> ParseConfig(const std::string& text);

}  // namespace kiln
