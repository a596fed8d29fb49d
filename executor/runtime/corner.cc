#include "executor/runtime/corner.h"

#include <cstring>

namespace kiln {
namespace {

// Where the live element with this dense index lies in the whole tensor.
size_t PlaceInCorner(const Shape& live, const Shape& bound, size_t index) {
  size_t place = 0;
  size_t stride = 1;
  for (size_t axis = live.size(); axis-- > 0;) {
    place += index % live[axis] * stride;
    index /= live[axis];
    stride *= bound[axis];
  }
  return place;
}

// How many live elements lie side by side.
size_t RunLength(const Shape& live, const Shape& bound) {
  size_t length = 1;
  for (size_t axis = live.size(); axis-- > 0;) {
    length *= live[axis];
    if (live[axis] != bound[axis]) break;
  }
  return length;
}

}  // namespace

size_t CornerSpan(const Shape& live, const Shape& bound) {
  const int64_t count = ElementCount(live);
  return count == 0 ? 0 : PlaceInCorner(live, bound, count - 1) + 1;
}

// The first run is in place already. The others move up, so the last goes first.
void SpreadToCorner(const Shape& live, const Shape& bound, size_t size, void* elements) {
  auto* bytes = static_cast<uint8_t*>(elements);
  const size_t run = RunLength(live, bound);
  for (size_t end = ElementCount(live); end > run; end -= run) {
    const size_t first = end - run;
    std::memmove(bytes + PlaceInCorner(live, bound, first) * size, bytes + first * size,
                 run * size);
  }
}

void CollectFromCorner(const Shape& live, const Shape& bound, size_t size, void* elements) {
  auto* bytes = static_cast<uint8_t*>(elements);
  const size_t run = RunLength(live, bound);
  const size_t count = ElementCount(live);
  for (size_t first = run; first < count; first += run) {
    std::memmove(bytes + first * size, bytes + PlaceInCorner(live, bound, first) * size,
                 run * size);
  }
}

}  // namespace kiln
