#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

namespace kiln {

// Whole numbers that span at most 256 values, as quantised weights do, can be stored as one byte
// each above the least of them. Returns that least value, or nothing for other weights.
inline std::optional<int> ByteOffset(std::span<const float> weights) {
  const auto is_whole = [](float x) { return std::fabs(x) <= 0x1p23F && static_cast<int>(x) == x; };
  if (weights.empty() || !std::ranges::all_of(weights, is_whole)) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(weights);
  if (most - least > 255) return std::nullopt;
  return static_cast<int>(least);
}

}  // namespace kiln
