#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "compiler/kernels/config.h"
#include "compiler/partition/partition.h"

// Which part of each tensor a work group of a chain computes. The last stages cover their own
// patch; each earlier one covers what the later ones read, halo included.
namespace kiln {

// Along one axis, position p reads from p * scale + low to p * scale + high. A scale of 0 means
// that it may read anywhere.
struct Reach {
  int64_t scale = 0;
  int64_t low = 0;
  int64_t high = 0;
};
using Footprint = std::array<Reach, kPatchAxes>;

// How far a fusion reaches into each slot that it reads.
std::map<SlotId, Footprint> FindFootprints(const Graph& graph, const Fusion& fusion);

// Along one axis, patch i covers `extent` positions from i * step + offset; some may lie outside
// the tensor. A step of 0 means that every group covers the whole axis.
struct PatchAxis {
  int64_t step = 0;
  int64_t offset = 0;
  int64_t extent = 1;
};
using Patch = std::array<PatchAxis, kPatchAxes>;

// Collects what a stage must cover.
class PatchDemand {
 public:
  // A later stage, which covers `reader`, reads it.
  void Add(const Patch& reader, const Footprint& footprint);

  // `is_kept` says that the stage writes device memory, so the patches must cover all its domain.
  Patch Resolve(const Graph& graph, const Fusion& fusion, const PatchGrid& grid,
                bool is_kept) const;

 private:
  std::array<std::optional<PatchAxis>, kPatchAxes> spans_;
};

// The tensor's axis that is patch axis `axis`; negative if it has none.
inline int TensorAxis(const Shape& shape, int axis) {
  return static_cast<int>(shape.size()) - 1 - kPatchAxes + axis;
}

// The extents of the patch in a tensor of this shape.
Shape PatchExtents(const Patch& patch, Shape shape);

}  // namespace kiln
