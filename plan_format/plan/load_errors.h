#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"

// The errors of a device that a caller can recover from. Annotate keeps their type.
namespace kiln {

// Unavailable: the GPU was reset or removed. Every model on it is dead, and can be loaded again.
absl::Status DeviceLostError(const std::string& message);
// For an Unavailable error whose message says so already.
absl::Status AsDeviceLost(absl::Status status);
bool IsDeviceLost(const absl::Status& status);

// FailedPrecondition: as built, a kernel allows groups of at most `limit` threads, which is fewer
// than the plan gives it. A plan for a device with that limit may fit.
absl::Status GroupLimitError(const std::string& message, uint32_t limit);
std::optional<uint32_t> GroupLimitOf(const absl::Status& status);

// Whether a checked load failed because the driver cannot build or run the plan, or gets it wrong,
// and not for a passing cause such as lack of memory.
inline bool IsFaultOfPlan(const absl::Status& status) {
  return absl::IsDataLoss(status) || absl::IsInternal(status);
}

}  // namespace kiln
