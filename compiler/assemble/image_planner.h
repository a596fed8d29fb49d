#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan_format/plan/plan.h"

namespace kiln {

// A tensor that needs an image like this one, or larger, from step `first` to step `last`.
struct ImageUse {
  Buffer image;
  int first = 0;
  int last = 0;
};

struct ImageLayout {
  std::vector<Buffer> images;
  // For each use. Its tensor lies in that image's top left corner.
  std::vector<uint32_t> image_of;
};

// Shares images between uses of one type and channel that have no step in common. The largest are
// placed first, each in the image that has to grow least, if that is less than a new one would
// take.
ImageLayout PlanImages(std::span<const ImageUse> uses, uint64_t largest_bytes);

}  // namespace kiln
