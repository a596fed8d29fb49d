#pragma once

#include <cstdint>

#include "plan_format/plan/objects.h"

// Between a dense tensor and the same in a port's layout.
namespace kiln {

// Where the element at this row-major position lies.
int64_t LaidOutPosition(const Shape& shape, Layout layout, int64_t position);

Tensor ToDense(const Tensor& laid_out, const Shape& shape, Layout layout);
// The lanes past the last channel are zero.
Tensor LayOut(const Tensor& dense, Layout layout);

}  // namespace kiln
