#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "plan_format/plan/tensor.h"

// Parts of a tensor, by which weights of any size are read in little memory.
namespace kiln {

// One number per axis, or a list of axes.
using Ints = std::vector<int64_t>;

// For each axis, some of its coordinates: at least one, in any order and perhaps repeated. It
// stands for the elements at all their combinations, in row-major order.
using Selection = std::vector<Ints>;

// Reading a part takes a few copies of it.
inline constexpr int64_t kElementsInPart = int64_t{1} << 21;

// `count` coordinates from `first` on.
Ints Consecutive(int64_t first, int64_t count);
Selection SelectAll(const Shape& shape);
Shape ShapeOf(const Selection& selection);

// Axes before and after a reshape that hold the same elements.
struct AxisGroup {
  Ints from, to;
};
// The smallest such groups, in order, for shapes that are not empty. Extents of 1 are left out.
std::vector<AxisGroup> GroupAxes(const Shape& from, const Shape& to);

// Where each selected element lies under these strides, one for each axis.
Ints OffsetsOf(std::span<const Ints> selection, std::span<const int64_t> strides);

// Visits runs of at most `most` elements that cover the shape in row-major order, for as long as
// `visit` returns true. Returns whether it always did.
bool ForEachPart(const Shape& shape, int64_t most, absl::FunctionRef<bool(const Selection&)> visit);

}  // namespace kiln
