// Convolutions and matrix products. Ints are multiplied as uint32_t, which wraps.
#include <algorithm>
#include <array>
#include <vector>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"
#include "compiler/graph/windows.h"

namespace kiln {
namespace {

// Weights of 16 bits, column by column. Every CPU has vector instructions for the dot products of
// such numbers, and not every one has them for products of 32 bits.
class ShortColumns {
 public:
  // Whether both operands fit, and the result has enough rows to pay for the transposing.
  static bool Suit(Arguments arguments, const Tensor& result) {
    constexpr int64_t kFewestRows = 8;
    const auto is_short = [](const Argument& x) {
      uint32_t bits = 0;
      for (const uint32_t value : std::span(x.As<uint32_t>(), ElementCount(x.shape))) {
        bits |= value + 0x8000;
      }
      return bits <= 0xffff;
    };
    return ElementCount(result.shape) >= kFewestRows * result.shape.back() &&
           std::ranges::all_of(arguments, is_short);
  }

  explicit ShortColumns(const Argument& weights)
      : width_(weights.shape.back()),
        depth_(ElementCount(weights.shape) / width_),
        columns_((width_ + kAtOnce - 1) * depth_) {
    for (int64_t i = 0; i < depth_; ++i) {
      for (int64_t column = 0; column < width_; ++column) {
        columns_[column * depth_ + i] =
            static_cast<int16_t>(weights.As<int32_t>()[i * width_ + column]);
      }
    }
  }

  int64_t depth() const { return depth_; }

  // Sets one row of the result.
  void Multiply(const std::vector<int16_t>& factors, int64_t row, Tensor& result) const {
    for (int64_t first = 0; first < width_; first += kAtOnce) {
      const int16_t* column = &columns_[first * depth_];
      std::array<uint32_t, kAtOnce> sums = {};
      for (int64_t i = 0; i < depth_; ++i) {
        sums[0] += factors[i] * column[i];
        sums[1] += factors[i] * column[depth_ + i];
        sums[2] += factors[i] * column[2 * depth_ + i];
        sums[3] += factors[i] * column[3 * depth_ + i];
      }
      std::copy_n(sums.begin(), std::min(kAtOnce, width_ - first),
                  &result.As<uint32_t>()[row * width_ + first]);
    }
  }

 private:
  static constexpr int64_t kAtOnce = 4;

  const int64_t width_;
  const int64_t depth_;
  std::vector<int16_t> columns_;
};

void ConvolveShorts(const Window& window, Arguments arguments, Tensor& result) {
  const int64_t channels = arguments[0].shape.back();
  const ShortColumns weights(arguments[1]);
  std::vector<int16_t> factors;
  const WindowWalker walker(window, arguments[0].shape, result.shape);
  walker.ForEachPixel([&](int64_t pixel, std::span<const Tap> taps) {
    factors.assign(weights.depth(), 0);
    for (const Tap& tap : taps) {
      std::copy_n(arguments[0].As<int32_t>() + tap.input_pixel * channels, channels,
                  &factors[tap.index * channels]);
    }
    weights.Multiply(factors, pixel, result);
  });
}

void MultiplyShorts(Arguments arguments, Tensor& result) {
  const ShortColumns weights(arguments[1]);
  std::vector<int16_t> factors(weights.depth());
  const int64_t rows = ElementCount(result.shape) / result.shape.back();
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(arguments[0].As<int32_t>() + row * weights.depth(), weights.depth(),
                factors.begin());
    weights.Multiply(factors, row, result);
  }
}

template <typename T>
void ConvolveAs(const op::Conv& conv, Arguments arguments, Tensor& result) {
  const int64_t channels = arguments[0].shape.back();
  const int64_t outputs = result.shape.back();
  const int64_t group_channels = channels / conv.groups;
  const int64_t group_outputs = outputs / conv.groups;
  const WindowWalker walker(conv.window, arguments[0].shape, result.shape);
  walker.ForEachPixel([&](int64_t pixel, std::span<const Tap> taps) {
    const std::span<T> sums = result.As<T>().subspan(pixel * outputs, outputs);
    for (const Tap& tap : taps) {
      const std::span x(arguments[0].As<T>() + tap.input_pixel * channels, channels);
      const T* weights = arguments[1].As<T>() + tap.index * group_channels * outputs;
      if (conv.groups == channels && channels == outputs) {
        for (int64_t c = 0; c < channels; ++c) sums[c] += x[c] * weights[c];
        continue;
      }
      for (int64_t group = 0; group < conv.groups; ++group) {
        AddProduct<T>(x.subspan(group * group_channels, group_channels),
                      weights + group * group_outputs, outputs,
                      sums.subspan(group * group_outputs, group_outputs));
      }
    }
  });
}

template <typename T>
void MultiplyAs(Arguments arguments, Tensor& result) {
  const Argument& left = arguments[0];
  const Argument& right = arguments[1];
  const int64_t depth = left.shape.back();
  const int64_t columns = result.shape.back();
  const Shape result_rows(result.shape.begin(), result.shape.end() - 1);
  std::array strides = {BroadcastStrides(left.shape), BroadcastStrides(right.shape),
                        BroadcastStrides(result.shape)};
  strides[1][result_rows.size() - 1] = 0;  // Every row meets the same right matrix.
  ForEachRow(result_rows, strides, [&](const Row<3>& row) {
    for (int64_t i = 0; i < row.count; ++i) {
      AddProduct<T>(std::span(left.As<T>() + row.Index(0, i), depth),
                    right.As<T>() + row.Index(1, i), columns,
                    result.As<T>().subspan(row.Index(2, i), columns));
    }
  });
}

}  // namespace

void Evaluate(const op::Conv& conv, Arguments arguments, Tensor& result) {
  if (arguments[0].type == ValueType::kFloat) return ConvolveAs<float>(conv, arguments, result);
  if (conv.groups == 1 && ShortColumns::Suit(arguments, result)) {
    return ConvolveShorts(conv.window, arguments, result);
  }
  ConvolveAs<uint32_t>(conv, arguments, result);
}

void Evaluate(const op::MatMul& /*matmul*/, Arguments arguments, Tensor& result) {
  if (arguments[0].type == ValueType::kFloat) return MultiplyAs<float>(arguments, result);
  const Shape& right = arguments[1].shape;
  if (ElementCount(right) == right.end()[-2] * right.back() &&
      ShortColumns::Suit(arguments, result)) {
    return MultiplyShorts(arguments, result);
  }
  MultiplyAs<uint32_t>(arguments, result);
}

}  // namespace kiln
