#pragma once

#include <algorithm>
#include <cstdint>

namespace kiln {

// The integers from `begin` up to but not including `end`.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// The i in [0, count) for which start + i * step lies in [0, extent): where one axis of a slice
// shows its operand and not the fill.
inline Interval InsideInterval(int64_t start, int64_t step, int64_t count, int64_t extent) {
  if (step == 0) return {0, start >= 0 && start < extent ? count : 0};
  if (step < 0) return InsideInterval(extent - 1 - start, -step, count, extent);
  const auto first_reaching = [&](int64_t position) {
    return std::clamp<int64_t>((position - start + step - 1) / step, 0, count);
  };
  return {first_reaching(0), first_reaching(extent)};
}

}  // namespace kiln
