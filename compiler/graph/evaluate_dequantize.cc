#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"

namespace kiln {

void Evaluate(const op::Dequantize& dequantize, Arguments arguments, Tensor& result) {
  const Shape& shape = result.shape;
  const int64_t width = shape.empty() ? 1 : shape.back();
  const int64_t run = shape.empty() ? 1 : dequantize.block.back();
  const std::array strides = {BroadcastStrides(arguments[1].shape),
                              BroadcastStrides(arguments[2].shape)};
  const float* codes = arguments[0].As<float>();
  const std::span<float> values = result.As<float>();
  for (int64_t first = 0; first < std::ssize(values); first += width) {
    const float* scale = arguments[1].As<float>();
    const float* zero_point = arguments[2].As<float>();
    int64_t row = first / width;
    for (int axis = static_cast<int>(shape.size()) - 2; axis >= 0; row /= shape[axis--]) {
      const int64_t block = row % shape[axis] / dequantize.block[axis];
      scale += block * strides[0][axis];
      zero_point += block * strides[1][axis];
    }
    for (int64_t begin = 0; begin < width; begin += run) {
      if (begin > 0) {
        scale += strides[0].back();
        zero_point += strides[1].back();
      }
      const int64_t end = first + std::min(begin + run, width);
      for (int64_t i = first + begin; i < end; ++i) values[i] = (codes[i] - *zero_point) * *scale;
    }
  }
}

}  // namespace kiln
