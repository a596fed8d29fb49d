#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compiler/graph/graph.h"

namespace kiln {

// A position of a window that lies inside the input.
struct Tap {
  // Row-major indices into [batch, spatial...] and into the window.
  int64_t input_pixel;
  int64_t index;
};

// Finds the taps of every output pixel, one spatial axis at a time.
class WindowWalker {
 public:
  using Visit = std::function<void(int64_t output_pixel, std::span<const Tap> taps)>;

  WindowWalker(const Window& window, const Shape& input, const Shape& output)
      : window_(window), input_(input), output_(output) {}

  void ForEachPixel(const Visit& visit) const {
    for (int64_t batch = 0; batch < input_.front(); ++batch) Walk(0, batch, {{batch, 0}}, visit);
  }

 private:
  // `pixel` and `taps` count over the axes before `axis`.
  void Walk(size_t axis, int64_t pixel, const std::vector<Tap>& taps, const Visit& visit) const {
    if (axis == window_.size.size()) return visit(pixel, taps);
    const int64_t extent = input_[axis + 1];
    const int64_t size = window_.size[axis];
    std::vector<Tap> extended;
    for (int64_t p = 0; p < output_[axis + 1]; ++p) {
      const int64_t corner = p * window_.stride[axis] - window_.pad_before[axis];
      extended.clear();
      for (const Tap& tap : taps) {
        for (int64_t t = 0; t < size; ++t) {
          const int64_t position = corner + t * window_.dilation[axis];
          if (position < 0 || position >= extent) continue;
          extended.push_back({tap.input_pixel * extent + position, tap.index * size + t});
        }
      }
      Walk(axis + 1, pixel * output_[axis + 1] + p, extended, visit);
    }
  }

  const Window& window_;
  const Shape& input_;
  const Shape& output_;
};

}  // namespace kiln
