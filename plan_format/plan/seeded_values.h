#pragma once

#include <cstdint>

// Numbers that look random, and of which any one can be had without the others. Stored checks
// depend on them, so they are the same in every release.
namespace kiln {

// Number `index` of the SplitMix64 sequence from a mixed seed.
inline uint64_t SeededBits(uint64_t seed, uint64_t index) {
  const auto mix = [](uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  };
  return mix(mix(seed) + (index + 1) * 0x9e3779b97f4a7c15);
}

// The contents of a tensor: `unit` times a whole number from `least` to `most`, both of which are
// not negative, with either sign if `has_signs`.
struct SeededValues {
  uint64_t seed = 0;
  int64_t least = 0;
  int64_t most = 0;
  double unit = 1;
  bool has_signs = false;

  double At(uint64_t position) const {
    const uint64_t bits = SeededBits(seed, position);
    const auto steps =
        static_cast<int64_t>((bits >> 1) % (static_cast<uint64_t>(most - least) + 1));
    const bool is_negative = has_signs && (bits & 1) != 0;
    return unit * static_cast<double>(is_negative ? -(least + steps) : least + steps);
  }
};

}  // namespace kiln
