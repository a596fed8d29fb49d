#include "compiler/assemble/image_planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace kiln {
namespace {

// The steps at which an image is taken: the last of each stretch, by its first.
using Bookings = std::map<int, int>;

bool IsFree(const Bookings& bookings, const ImageUse& use) {
  const auto later = bookings.upper_bound(use.last);
  return later == bookings.begin() || std::prev(later)->second < use.first;
}

Buffer Covering(Buffer a, const Buffer& b) {
  const uint64_t height = std::max(a.height(), b.height());
  a.width = std::max(a.width, b.width);
  a.size = height * a.width * a.texel_bytes();
  return a;
}

}  // namespace

ImageLayout PlanImages(std::span<const ImageUse> uses, uint64_t largest_bytes) {
  std::vector<int> order(uses.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return uses[i].image.size; });

  ImageLayout layout = {.image_of = std::vector<uint32_t>(uses.size())};
  std::vector<Bookings> bookings;
  for (const int i : order) {
    const ImageUse& use = uses[i];
    size_t best = layout.images.size();
    uint64_t least_growth = use.image.size;
    for (size_t j = 0; j < layout.images.size() && least_growth > 0; ++j) {
      const Buffer& image = layout.images[j];
      if (image.type != use.image.type || image.channel != use.image.channel) continue;
      const uint64_t size = Covering(image, use.image).size;
      if (size <= largest_bytes && size - image.size < least_growth && IsFree(bookings[j], use)) {
        best = j;
        least_growth = size - image.size;
      }
    }
    if (best == layout.images.size()) {
      layout.images.push_back(use.image);
      bookings.emplace_back();
    }
    layout.images[best] = Covering(layout.images[best], use.image);
    bookings[best].emplace(use.first, use.last);
    layout.image_of[i] = best;
  }
  return layout;
}

}  // namespace kiln
