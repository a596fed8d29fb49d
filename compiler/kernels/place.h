#pragma once

#include "compiler/codegen/dialect.h"
#include "compiler/graph/index.h"
#include "plan_format/plan/tensor.h"

namespace kiln {

// An element of a tensor, or a vector of four along its innermost axis. The coordinates are always
// inside the tensor. A vector starts at a multiple of four, and its lanes past the end of the axis
// hold anything.
struct Place {
  Coordinates at;
  bool is_vector = false;

  int lanes() const { return is_vector ? kLanes : 1; }

  // One lane of a vector, or the last element in place of a lane past the end.
  Place Lane(int lane, const Shape& shape) const {
    Place element = {at};
    element.at.back() = Clamp(at.back() + lane, 0, shape.back() - 1);
    return element;
  }
};

// A part of a fusion's domain. It may stick out of the domain, except along the innermost axis,
// which it covers exactly.
struct Box {
  Coordinates origin;
  Shape extents;
};

}  // namespace kiln
