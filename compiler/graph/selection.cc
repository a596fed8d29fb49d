#include "compiler/graph/selection.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace kiln {

Ints Consecutive(int64_t first, int64_t count) {
  Ints coordinates(count);
  std::iota(coordinates.begin(), coordinates.end(), first);
  return coordinates;
}

Selection SelectAll(const Shape& shape) {
  Selection selection;
  for (const int64_t extent : shape) selection.push_back(Consecutive(0, extent));
  return selection;
}

Shape ShapeOf(const Selection& selection) {
  Shape shape;
  for (const Ints& coordinates : selection) shape.push_back(std::ssize(coordinates));
  return shape;
}

std::vector<AxisGroup> GroupAxes(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int64_t from_elements = 1;
  int64_t to_elements = 1;
  int to_axis = 0;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] == 1) continue;
    if (from_elements == to_elements) groups.emplace_back();
    groups.back().from.push_back(axis);
    from_elements *= from[axis];
    for (; to_elements < from_elements; ++to_axis) {
      if (to[to_axis] != 1) groups.back().to.push_back(to_axis);
      to_elements *= to[to_axis];
    }
  }
  return groups;
}

Ints OffsetsOf(std::span<const Ints> selection, std::span<const int64_t> strides) {
  Ints offsets = {0};
  for (size_t axis = 0; axis < selection.size(); ++axis) {
    Ints longer;
    longer.reserve(offsets.size() * selection[axis].size());
    for (const int64_t offset : offsets) {
      for (const int64_t at : selection[axis]) longer.push_back(offset + at * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

bool ForEachPart(const Shape& shape, int64_t most,
                 absl::FunctionRef<bool(const Selection&)> visit) {
  const int64_t elements = ElementCount(shape);
  if (elements == 0) return true;
  if (elements <= most) return visit(SelectAll(shape));
  // A part has one coordinate on the axes before `cut`, and all on those after it.
  Selection part(shape.size());
  size_t cut = shape.size() - 1;
  int64_t inner = 1;
  for (; inner * shape[cut] <= most; inner *= shape[cut--]) part[cut] = Consecutive(0, shape[cut]);
  for (int64_t position = 0; position < elements; position += inner * std::ssize(part[cut])) {
    int64_t outer = position / inner;
    for (size_t axis = cut + 1; axis-- > 0; outer /= shape[axis]) {
      const int64_t first = outer % shape[axis];
      part[axis] = Consecutive(first, axis < cut ? 1 : std::min(most / inner, shape[cut] - first));
    }
    if (!visit(part)) return false;
  }
  return true;
}

}  // namespace kiln
