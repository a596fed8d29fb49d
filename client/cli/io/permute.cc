#include "client/cli/io/permute.h"

#include <cstring>

namespace kiln {

Tensor Permute(const Tensor& tensor, const std::vector<int>& axes) {
  const int rank = static_cast<int>(axes.size());
  const int size = SizeOf(tensor.type);
  std::vector<int64_t> strides(rank, size);
  for (int axis = rank - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * tensor.shape[axis];

  Shape shape;
  for (const int axis : axes) shape.push_back(tensor.shape[axis]);
  Tensor result = Tensor::Zeros(tensor.type, shape);
  const int64_t count = ElementCount(shape);
  for (int64_t element = 0; element < count; ++element) {
    int64_t source = 0;
    int64_t rest = element;
    for (int axis = rank - 1; axis >= 0; --axis) {
      source += rest % shape[axis] * strides[axes[axis]];
      rest /= shape[axis];
    }
    std::memcpy(&result.bytes[element * size], &tensor.bytes[source], size);
  }
  return result;
}

}  // namespace kiln
