// The primitives that combine many values of one operand into each result.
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
void Pool(const op::Pool& pool, const Argument& x, Tensor& result) {
  const int64_t channels = x.shape.back();
  std::vector<Accumulator<T>> totals;
  const WindowWalker walker(pool.window, x.shape, result.shape);
  walker.ForEachPixel([&](int64_t pixel, std::span<const Tap> taps) {
    totals.assign(channels, Start<T>(pool.op, x.type));
    for (const Tap& tap : taps) {
      const T* values = x.As<T>() + tap.input_pixel * channels;
      for (int64_t c = 0; c < channels; ++c) {
        totals[c] = Combine<Accumulator<T>>(pool.op, totals[c], values[c]);
      }
    }
    std::ranges::copy(totals, result.As<T>().begin() + pixel * channels);
  });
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

void Evaluate(const op::Reduce& reduce, Arguments arguments, Tensor& result) {
  const Argument& x = arguments[0];
  WithHostType(x.type, [&]<typename T>(T) { Reduce<T>(reduce.op, x, result); });
}

void Evaluate(const op::Pool& pool, Arguments arguments, Tensor& result) {
  const Argument& x = arguments[0];
  WithHostType(x.type, [&]<typename T>(T) { Pool<T>(pool, x, result); });
}

void Evaluate(const op::Scan& scan, Arguments arguments, Tensor& result) {
  const Argument& x = arguments[0];
  WithHostType(x.type, [&]<typename T>(T) { Scan<T>(scan, x, result); });
}

}  // namespace kiln
