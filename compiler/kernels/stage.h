#pragma once

#include <functional>
#include <set>
#include <span>

#include "compiler/codegen/kernel_builder.h"
#include "compiler/kernels/config.h"
#include "compiler/kernels/evaluator.h"
#include "compiler/kernels/geometry.h"
#include "compiler/kernels/slot_access.h"

namespace kiln {

// A place of a fusion's results, and whether this thread is to write it.
struct Cell {
  Place place;
  Condition is_valid;
};

// Where a cell lies in a geometry. The last two may be past its end.
struct Spot {
  Index outer, position, vector;
};

// All that a family needs to write one fusion's work on one box.
struct Stage {
  const Graph& graph;
  const Fusion& fusion;
  KernelBuilder& builder;
  SlotAccess& slots;
  Evaluator evaluator;
  Tile tile;
  Box box;
  Geometry geometry;
  Distribution work;
  // Which `work.items_per_group` items these threads take: the group's number, or in a chain the
  // round's.
  Index group;
  // Where its `work.scratch` vectors of shared memory start.
  int64_t scratch_offset = 0;
  // The slots that get no copy in device memory.
  const std::set<SlotId>& internal;
  // Whether this group, and no other whose box overlaps, writes the place to device memory.
  std::function<Condition(const Place&)> owns;

  const Node& anchor() const { return graph[fusion.anchors[0]]; }

  // The place at coordinates in the box, kept inside the domain. The innermost coordinate counts
  // steps of `lanes`.
  Place PlaceAt(Coordinates local, int lanes) const;
  Cell CellAt(const Spot& spot) const;

  // Computes and writes the fusion's stores of this shape. The anchors must be bound.
  void WriteResults(std::span<const Cell> cells, const Shape& shape);
};

}  // namespace kiln
