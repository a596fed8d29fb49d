#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/protocol/tuning_session.h"

// What trials of kernels and of whole plans have in common.
namespace kiln {

// Whether a failure of GetTrial says nothing about the configs that were asked for.
inline bool IsSessionLost(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsNotFound(status) || absl::IsAborted(status) ||
         absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
         RetryAfterOf(status);
}

// A measurement is repeated, a few times at most, while its repeats disagree by more than this.
inline constexpr double kTolerableNoise = 0.03;

inline double Disagreement(double first, double second) {
  const double least = std::min(first, second);
  return least > 0 ? std::abs(first - second) / least : 0;
}

inline constexpr char kDeadlyConfig[] = "devices crashed or hung on it";

// Drivers build kernels together, in parallel and through caches of their own, so only the total is
// measured. Each config gets a share in proportion to its bytes of source.
inline void ShareBuildTime(absl::Duration total, std::span<const double> source_bytes,
                           std::span<Measurement> measurements) {
  double all_bytes = 0;
  for (const double bytes : source_bytes) all_bytes += bytes;
  if (all_bytes == 0) return;
  for (size_t i = 0; i < measurements.size(); ++i) {
    measurements[i].build_ms = absl::ToDoubleMilliseconds(total) * source_bytes[i] / all_bytes;
  }
}

}  // namespace kiln
