#pragma once

#include <bit>

#include "compiler/kernels/config.h"
#include "compiler/partition/partition.h"
#include "compiler/target/gpu_traits.h"

// How a fusion's domain becomes work items and groups. The kernels and the cost model share it.
namespace kiln {

// The work of a fusion over a box of its domain.
//
// For Map, Window, Contract and Attention it is `outer` runs of `run` positions, each with
// `vectors` vectors; a tile's rows are neighbours in one run. For the others it is `outer` rows of
// `run` steps.
struct Geometry {
  int64_t outer = 1;
  int64_t run = 1;
  int64_t vectors = 1;
};

Geometry MeasureBox(const Graph& graph, const Fusion& fusion, const Shape& extents);

// An item is a tile, or a row. `tile.split` threads work on each. An attention's items are its
// queries, each with a whole group.
struct Distribution {
  int64_t items = 1;
  int64_t items_per_group = 1;
  int64_t groups = 1;
  // The vectors of shared memory in which threads combine their parts.
  int64_t scratch = 0;
};

// The tiles along a run and along the vectors. On matrix cores they come in whole warps.
std::array<int64_t, 2> CountTiles(const Geometry& geometry, Tile tile);

// The least threads that a group needs for the tile.
int ThreadsFor(Tile tile);

Distribution Distribute(Family family, const Geometry& geometry, Tile tile, int threads);

// A box in steps of one vector along the innermost axis, cut in two for a Row or a Scan: the axes
// that it combines have extent 1 in `across`, and the others in `along`.
struct RowAxes {
  Shape across, along;
  bool combines_innermost = false;
  // A scan along the innermost axis takes one element at a step.
  int lanes = 1;
};

RowAxes SplitRowAxes(const Graph& graph, const Fusion& fusion, const Shape& extents);

// Whether the fusion computes, or reduces, a single row.
inline bool HasOneRow(const Fusion& fusion) {
  return !fusion.domain.empty() && ElementCount(fusion.domain) == fusion.domain.back();
}

// Whether the parts of a contraction's split meet in a tree, and not in one thread for each cell.
inline bool SumsInTree(const Geometry& geometry, Tile tile) {
  return geometry.outer * geometry.run == 1 && !tile.on_matrix_cores && tile.split >= 16 &&
         std::has_single_bit(static_cast<unsigned>(tile.split));
}

// The words of 4-bit weights that a thread with that tile loads at once.
inline int64_t UnrolledWords(const GpuTraits& traits, Tile tile) {
  return UnrolledSteps(traits, 2 * tile.rows + tile.columns);
}

// Wider windows are looped over along their last axis too.
inline constexpr int64_t kWidestUnrolledWindow = 7;

}  // namespace kiln
