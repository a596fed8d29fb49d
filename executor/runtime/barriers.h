#pragma once

#include <span>
#include <vector>

#include "plan_format/plan/plan.h"

namespace kiln {

// For each operation, whether a barrier must come before it: it touches what an operation since the
// last barrier wrote, or writes what one read. That also holds for a range that starts after a
// barrier of its own.
std::vector<bool> FindBarriers(std::span<const GPUOperation> operations);

}  // namespace kiln
