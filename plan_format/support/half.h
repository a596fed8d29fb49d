#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// IEEE 754 binary16, held as its bits.
namespace kiln {

inline constexpr float kLargestHalf = 65504.0F;

// The conversions below have no branches, so that loops over a model's weights are vectorised.
inline uint32_t ChooseBits(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & (0U - static_cast<uint32_t>(condition)));
}

inline float HalfToFloat(uint16_t half) {
  const int32_t rest = half & 0x7fff;
  const uint32_t normal = (rest << 13) + ((127U - 15U) << 23);
  const auto denormal = std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F);
  const uint32_t finite = ChooseBits(rest < 0x0400, denormal, normal);
  const uint32_t magnitude = ChooseBits(rest < 0x7c00, finite, (rest << 13) | 0x7f800000U);
  return std::bit_cast<float>(((half & 0x8000U) << 16) | magnitude);
}

// Rounds to nearest, ties to even. Values past the range become infinite.
inline uint16_t FloatToHalf(float value) {
  const float magnitude = std::fabs(value);
  const uint32_t rebased = std::bit_cast<uint32_t>(magnitude) - ((127U - 15U) << 23);
  const uint32_t normal = (rebased + 0x0fffU + ((rebased >> 13) & 1U)) >> 13;
  // Floats just above 0.5 are as far apart as denormal halves, so the sum does the rounding.
  const uint32_t denormal = std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ffU;
  const uint32_t finite = ChooseBits(magnitude < 0x1p-14F, denormal, normal);
  const uint32_t beyond = ChooseBits(std::isnan(value), 0x7e00U, 0x7c00U);
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  return sign | ChooseBits(magnitude < 65520.0F, finite, beyond);
}

}  // namespace kiln
