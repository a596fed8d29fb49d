#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/time/clock.h"

namespace kiln {

// The time, so that it is also above those of a catalog that was lost or restored, but never at or
// below the one before.
inline int64_t NextSequence(int64_t previous) {
  return std::max(previous + 1, absl::ToUnixMicros(absl::Now()));
}

}  // namespace kiln
