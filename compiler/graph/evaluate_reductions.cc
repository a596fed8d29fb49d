// The primitives that combine many values into each result.
#include <algorithm>
#include <functional>
#include <vector>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"

namespace kiln {
namespace {

// Floats are combined in double. Ints wrap after every step.
template <typename T>
using Accumulator = std::conditional_t<std::is_same_v<T, float>, double, int64_t>;

template <typename T>
T Combine(ScalarOp op, T x, T y) {
  if (op == ScalarOp::kMin) return std::min(x, y);
  if (op == ScalarOp::kMax) return std::max(x, y);
  const T combined = op == ScalarOp::kAdd ? x + y : x * y;
  if constexpr (std::is_integral_v<T>) return static_cast<int32_t>(combined);
  return combined;
}

// sums += vector * matrix, where the matrix's rows are `row_stride` apart.
void AddProduct(std::span<const float> vector, const float* matrix, int64_t row_stride,
                std::span<float> sums) {
  for (const float factor : vector) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * matrix[i];
    matrix += row_stride;
  }
}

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

template <typename T>
void Reduce(ScalarOp op, const Argument& x, Tensor& result) {
  std::vector totals(ElementCount(result.shape), static_cast<Accumulator<T>>(Identity(op, x.type)));
  ForEachRow<2>(x.shape, {BroadcastStrides(x.shape), BroadcastStrides(result.shape)},
                [&](const Row<2>& row) {
                  for (int64_t i = 0; i < row.count; ++i) {
                    Accumulator<T>& total = totals[row.Index(1, i)];
                    total = Combine<Accumulator<T>>(op, total, x.As<T>()[row.Index(0, i)]);
                  }
                });
  std::ranges::copy(totals, result.As<T>().begin());
}

template <typename T>
void Scan(const op::Scan& scan, const Argument& x, Tensor& result) {
  const int64_t stride = BroadcastStrides(x.shape)[scan.axis];
  const int64_t block = stride * x.shape[scan.axis];
  const std::span<T> out = result.As<T>();
  for (int64_t first = 0; first < std::ssize(out); first += block) {
    for (int64_t lane = first; lane < first + stride; ++lane) {
      auto total = static_cast<Accumulator<T>>(Identity(scan.op, x.type));
      for (int64_t i = lane; i < first + block; i += stride) {
        total = Combine<Accumulator<T>>(scan.op, total, x.As<T>()[i]);
        out[i] = static_cast<T>(total);
      }
    }
  }
}

}  // namespace

void Evaluate(const op::Conv& conv, Arguments arguments, Tensor& result) {
  const int64_t channels = arguments[0].shape.back();
  const int64_t outputs = result.shape.back();
  const int64_t group_channels = channels / conv.groups;
  const int64_t group_outputs = outputs / conv.groups;
  const WindowWalker walker(conv.window, arguments[0].shape, result.shape);
  walker.ForEachPixel([&](int64_t pixel, std::span<const Tap> taps) {
    const std::span<float> sums = result.As<float>().subspan(pixel * outputs, outputs);
    for (const Tap& tap : taps) {
      const std::span x(arguments[0].As<float>() + tap.input_pixel * channels, channels);
      const float* weights = arguments[1].As<float>() + tap.index * group_channels * outputs;
      if (conv.groups == channels && channels == outputs) {
        for (int64_t c = 0; c < channels; ++c) sums[c] += x[c] * weights[c];
        continue;
      }
      for (int64_t group = 0; group < conv.groups; ++group) {
        AddProduct(x.subspan(group * group_channels, group_channels),
                   weights + group * group_outputs, outputs,
                   sums.subspan(group * group_outputs, group_outputs));
      }
    }
  });
}

void Evaluate(const op::MatMul& /*matmul*/, Arguments arguments, Tensor& result) {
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
      AddProduct(std::span(left.As<float>() + row.Index(0, i), depth),
                 right.As<float>() + row.Index(1, i), columns,
                 result.As<float>().subspan(row.Index(2, i), columns));
    }
  });
}

void Evaluate(const op::Reduce& reduce, Arguments arguments, Tensor& result) {
  const Argument& x = arguments[0];
  if (x.type == ValueType::kFloat) return Reduce<float>(reduce.op, x, result);
  Reduce<int32_t>(reduce.op, x, result);
}

void Evaluate(const op::Pool& pool, Arguments arguments, Tensor& result) {
  const Argument& x = arguments[0];
  const int64_t channels = x.shape.back();
  std::vector<double> totals;
  const WindowWalker walker(pool.window, x.shape, result.shape);
  walker.ForEachPixel([&](int64_t pixel, std::span<const Tap> taps) {
    totals.assign(channels, Identity(pool.op, x.type));
    for (const Tap& tap : taps) {
      const float* values = x.As<float>() + tap.input_pixel * channels;
      for (int64_t c = 0; c < channels; ++c) {
        totals[c] = Combine<double>(pool.op, totals[c], values[c]);
      }
    }
    std::ranges::copy(totals, result.As<float>().begin() + pixel * channels);
  });
}

void Evaluate(const op::Scan& scan, Arguments arguments, Tensor& result) {
  const Argument& x = arguments[0];
  if (x.type == ValueType::kFloat) return Scan<float>(scan, x, result);
  Scan<int32_t>(scan, x, result);
}

}  // namespace kiln
