#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// IEEE 754 binary16, held as its bits.
namespace kiln {

inline constexpr float kLargestHalf = 65504.0F;

inline float HalfToFloat(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t rest = half & 0x7fffU;
  uint32_t magnitude = (rest << 13) + ((127U - 15U) << 23);
  if (rest >= 0x7c00U) magnitude = (rest << 13) | 0x7f800000U;
  if (rest < 0x0400U) magnitude = std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F);
  return std::bit_cast<float>(sign | magnitude);
}

// Rounds to nearest, ties to even. Values past the range become infinite.
inline uint16_t FloatToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (magnitude >= 65520.0F) return sign | 0x7c00U;
  if (magnitude < 0x1p-14F)
    return sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  const uint32_t rebased = (bits & 0x7fffffffU) - ((127U - 15U) << 23);
  return sign | ((rebased + 0x0fffU + ((rebased >> 13) & 1U)) >> 13);
}

}  // namespace kiln
