#pragma once

#include <cstddef>
#include <cstdint>

#include "plan_format/plan/tensor.h"

// The live elements of a tensor with bounded axes are a corner of it: those of the shape `live`
// within the shape `bound`. Nothing here allocates.
namespace kiln {

// How many of the whole tensor's elements reach to the last live one.
size_t CornerSpan(const Shape& live, const Shape& bound);

// These move elements of `size` bytes within one array: from its start, where they lie densely, to
// the corner, and back. What they leave between them means nothing.
void SpreadToCorner(const Shape& live, const Shape& bound, size_t size, void* elements);
void CollectFromCorner(const Shape& live, const Shape& bound, size_t size, void* elements);

}  // namespace kiln
