#pragma once

#include <vector>

#include "plan_format/plan/tensor.h"

namespace kiln {

// Axis i of the result is axis axes[i] of `tensor`.
Tensor Permute(const Tensor& tensor, const std::vector<int>& axes);

}  // namespace kiln
