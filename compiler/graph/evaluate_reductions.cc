// The primitives that combine many values into each result.
#include <algorithm>
#include <vector>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"
#include "compiler/graph/windows.h"

namespace kiln {
namespace {

// Floats are combined in double.
template <typename T>
using Accumulator = std::conditional_t<std::is_integral_v<T>, T, double>;

template <typename T>
T Combine(ScalarOp op, T x, T y) {
  if (op == ScalarOp::kMin) return Smaller(x, y);
  if (op == ScalarOp::kMax) return Larger(x, y);
  const auto [left, right] = std::pair<Wrapping<T>, Wrapping<T>>(x, y);
  return static_cast<T>(op == ScalarOp::kAdd ? left + right : left * right);
}

template <typename T>
Accumulator<T> Start(ScalarOp op, ValueType type) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(SaturateToLong(Identity(op, type)));
  return static_cast<Accumulator<T>>(Identity(op, type));
}

template <typename T>
void Reduce(ScalarOp op, const Argument& x, Tensor& result) {
  std::vector totals(ElementCount(result.shape), Start<T>(op, x.type));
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
      auto total = Start<T>(scan.op, x.type);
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
  WithHostType(x.type, [&]<typename T>(T) { Reduce<T>(reduce.op, x, result); });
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
  WithHostType(x.type, [&]<typename T>(T) { Scan<T>(scan, x, result); });
}

}  // namespace kiln
