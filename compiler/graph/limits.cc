#include "compiler/graph/limits.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace kiln {

absl::Status CheckModelBytes(uint64_t bytes) {
  if (bytes <= kMaxModelBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the model has ", bytes, " bytes, over the limit of ", kMaxModelBytes));
}

absl::Status CheckShape(const Shape& shape, int max_rank, int64_t max_elements) {
  if (std::ssize(shape) > max_rank) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a tensor has rank ", shape.size(), ", over the limit of ", max_rank));
  }
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("the shape ", ToString(shape), " has a negative extent"));
    }
    if (extent > max_elements / elements) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the shape ", ToString(shape), " is over the limit of ", max_elements, " elements"));
    }
    elements *= std::max<int64_t>(extent, 1);
  }
  return absl::OkStatus();
}

}  // namespace kiln
