#include "compiler/graph/gradient.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/rows.h"
#include "compiler/graph/windows.h"

namespace kiln {
namespace {

using enum ScalarOp;
using Floats = std::span<const float>;

// Of `op(x, y)`, which is `result`, along its first or its second operand.
float Slope(ScalarOp op, bool along_second, float x, float y, float result) {
  if (op == kAdd || op == kRoundToHalf) return 1;
  if (op == kSub) return along_second ? -1 : 1;
  if (op == kMul) return along_second ? x : y;
  if (op == kMin || op == kMax) return (result == x) != along_second ? 1 : 0;
  if (op == kFloor || op == kCeil || op == kRound || op == kSign) return 0;
  if (op == kRem) return along_second ? -std::trunc(x / y) : 1;
  const double step = 1e-5 * std::max(std::abs(along_second ? y : x), 1e-4F);
  const double dx = along_second ? 0 : step;
  const double dy = step - dx;
  return static_cast<float>((RealFunction(op, x + dx, y + dy) - RealFunction(op, x - dx, y - dy)) /
                            (2 * step));
}

// Exchanges the last two axes of consecutive matrices.
Tensor Transposed(Floats values, int64_t rows, int64_t columns) {
  const Shape shape = {std::ssize(values) / rows / columns, rows, columns};
  const std::span bytes(reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes());
  return PackedTensor(Encoding::kFloat32, shape, bytes, nullptr)
      .Transposed(Ints{0, 2, 1})
      .Unpack(DataType::kFloat32);
}

// matrix += left * right, as a column times a row.
void AddOuterProduct(Floats left, Floats right, float* matrix, int64_t row_stride) {
  for (const float factor : left) {
    if (factor != 0) AddProduct<float>({&factor, 1}, right.data(), 0, {matrix, right.size()});
    matrix += row_stride;
  }
}

class Backward {
 public:
  Backward(const EvaluatedNode& evaluated, Floats gradient, std::span<const std::span<float>> sums)
      : shape_(evaluated.shape),
        operands_(evaluated.operands),
        result_(evaluated.result),
        gradient_(gradient),
        sums_(sums) {}

  void operator()(const op::Map& map) const {
    for (size_t i = 0; i < sums_.size(); ++i) {
      if (sums_[i].empty()) continue;
      const std::array strides = {StridesOf(0), StridesOf(sums_.size() - 1), StridesOf(i),
                                  BroadcastStrides(shape_)};
      ForEachRow(shape_, strides, [&](const Row<4>& row) { AddMapRow(map.op, i, row); });
    }
  }

  // The operands are the form in which weights are stored, so the way back ends here.
  void operator()(const op::Dequantize& /*dequantize*/) const {}

  // Positions have no gradient.
  void operator()(const op::Search& /*search*/) const {}
  void operator()(const op::Suppress& /*suppress*/) const {}

  // The same view of the elements' numbers says where each came from.
  template <typename View>
  void operator()(const View& view) const {
    if constexpr (requires(Tensor& result) { Evaluate(view, Arguments(), result); }) {
      const size_t moved = std::is_same_v<View, op::Gather> ? 1 : sums_.size();
      std::vector<std::vector<int32_t>> numbers(moved);
      std::vector<Argument> arguments;
      std::vector<int32_t> firsts = {1};
      for (size_t i = 0; i < sums_.size(); ++i) {
        const uint8_t* bytes = operands_[i].bytes;
        if (i < moved) {
          numbers[i].resize(ElementCount(OperandShape(i)));
          std::iota(numbers[i].begin(), numbers[i].end(), firsts.back());
          firsts.push_back(firsts.back() + static_cast<int32_t>(numbers[i].size()));
          bytes = reinterpret_cast<const uint8_t*>(numbers[i].data());
        }
        arguments.push_back({ValueType::kInt, OperandShape(i), bytes});
      }
      Tensor sources = Tensor::Zeros(DataType::kInt32, shape_);
      if constexpr (std::is_same_v<View, op::Slice>) {
        op::Slice unfilled = view;
        unfilled.fill = 0;
        Evaluate(unfilled, arguments, sources);
      } else {
        Evaluate(view, arguments, sources);
      }
      ScatterTo(sources.As<int32_t>(), firsts);
    }
  }

  void operator()(const op::Conv& conv) const {
    const int64_t channels = OperandShape(0).back();
    const int64_t outputs = shape_.back();
    const int64_t group_channels = channels / conv.groups;
    const int64_t group_outputs = outputs / conv.groups;
    const Tensor weights = Transposed(ValueOf(1), group_channels, outputs);
    const auto add_tap = [&](Floats gradient, const Tap& tap) {
      const int64_t first_weight = tap.index * group_channels * outputs;
      for (int64_t group = 0; group < conv.groups; ++group) {
        const Floats own = gradient.subspan(group * group_outputs, group_outputs);
        const int64_t first = tap.input_pixel * channels + group * group_channels;
        if (!sums_[0].empty()) {
          AddProduct<float>(
              own, &weights.As<float>()[first_weight + group * group_outputs * group_channels],
              group_channels, sums_[0].subspan(first, group_channels));
        }
        if (sums_[1].empty()) continue;
        AddOuterProduct(ValueOf(0).subspan(first, group_channels), own,
                        &sums_[1][first_weight + group * group_outputs], outputs);
      }
    };
    ForEachTap(conv.window, [&](int64_t first, const Tap& tap) {
      add_tap(gradient_.subspan(first, outputs), tap);
    });
  }

  void operator()(const op::MatMul& /*matmul*/) const {
    const int64_t depth = OperandShape(0).back();
    const int64_t columns = shape_.back();
    const Tensor right = Transposed(ValueOf(1), depth, columns);
    const Shape rows(shape_.begin(), shape_.end() - 1);
    std::array strides = {StridesOf(0), StridesOf(1), BroadcastStrides(shape_)};
    strides[1][rows.size() - 1] = 0;
    ForEachRow(rows, strides, [&](const Row<3>& row) {
      for (int64_t i = 0; i < row.count; ++i) {
        const Floats own = gradient_.subspan(row.Index(2, i), columns);
        if (!sums_[0].empty()) {
          AddProduct<float>(own, &right.As<float>()[row.Index(1, i)], depth,
                            sums_[0].subspan(row.Index(0, i), depth));
        }
        if (sums_[1].empty()) continue;
        AddOuterProduct(ValueOf(0).subspan(row.Index(0, i), depth), own, &sums_[1][row.Index(1, i)],
                        columns);
      }
    });
  }

  void operator()(const op::Reduce& reduce) const {
    ForEachRow<2>(OperandShape(0), {StridesOf(0), BroadcastStrides(shape_)},
                  [&](const Row<2>& row) {
                    for (int64_t i = 0; i < row.count; ++i)
                      AddTerm(reduce.op, row.Index(0, i), row.Index(1, i));
                  });
  }

  void operator()(const op::Pool& pool) const {
    const int64_t channels = shape_.back();
    ForEachTap(pool.window, [&](int64_t first, const Tap& tap) {
      for (int64_t c = 0; c < channels; ++c) {
        AddTerm(pool.op, tap.input_pixel * channels + c, first + c);
      }
    });
  }

  // A term is part of every result from its own on.
  void operator()(const op::Scan& scan) const {
    const int64_t stride = BroadcastStrides(shape_)[scan.axis];
    const int64_t block = stride * shape_[scan.axis];
    for (int64_t first = 0; first < std::ssize(result_); first += block) {
      for (int64_t lane = first; lane < first + stride; ++lane) {
        float total = 0;
        for (int64_t i = lane + block - stride; i >= lane; i -= stride) {
          total += gradient_[i] * (scan.op == kMul ? result_[i] : 1);
          AddFinite(sums_[0][i], scan.op == kMul ? total / ValueOf(0)[i] : total);
        }
      }
    }
  }

 private:
  const Shape& OperandShape(size_t operand) const { return operands_[operand].shape; }
  Ints StridesOf(size_t operand) const { return BroadcastStrides(OperandShape(operand)); }
  Floats ValueOf(size_t operand) const {
    return {operands_[operand].As<float>(),
            static_cast<size_t>(ElementCount(OperandShape(operand)))};
  }

  static void AddFinite(float& sum, float term) { sum += std::isfinite(term) ? term : 0; }

  // The row's tensors are the first operand, the last, `operand` and the result.
  void AddMapRow(ScalarOp op, size_t operand, const Row<4>& row) const {
    const Floats x = ValueOf(0);
    const Floats y = ValueOf(sums_.size() - 1);
    for (int64_t i = 0; i < row.count; ++i) {
      const int64_t at = row.Index(3, i);
      float slope = 0;
      if (op == kSelect) {
        slope = (operands_[0].As<int32_t>()[row.Index(0, i)] != 0) == (operand == 1) ? 1 : 0;
      } else {
        slope = Slope(op, operand == 1, x[row.Index(0, i)], y[row.Index(1, i)], result_[at]);
      }
      AddFinite(sums_[operand][row.Index(2, i)], gradient_[at] * slope);
    }
  }

  // `sources` count from `firsts[i]` in operand i, and 0 is a fill.
  void ScatterTo(std::span<const int32_t> sources, const std::vector<int32_t>& firsts) const {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] == 0) continue;
      const size_t operand = std::ranges::upper_bound(firsts, sources[i]) - firsts.begin() - 1;
      if (!sums_[operand].empty()) sums_[operand][sources[i] - firsts[operand]] += gradient_[i];
    }
  }

  // Calls visit(the first element of an output pixel, tap).
  template <typename Visit>
  void ForEachTap(const Window& window, Visit visit) const {
    WindowWalker(window, OperandShape(0), shape_)
        .ForEachPixel([&](int64_t pixel, std::span<const Tap> taps) {
          for (const Tap& tap : taps) visit(pixel * shape_.back(), tap);
        });
  }

  // For an element of the operand that `op` combines into an element of the result.
  void AddTerm(ScalarOp op, int64_t term, int64_t total) const {
    float slope = 1;
    if (op == kMul) slope = result_[total] / ValueOf(0)[term];
    if (op == kMin || op == kMax) slope = result_[total] == ValueOf(0)[term] ? 1 : 0;
    AddFinite(sums_[0][term], gradient_[total] * slope);
  }

  const Shape& shape_;
  const Arguments operands_;
  const Floats result_;
  const Floats gradient_;
  const std::span<const std::span<float>> sums_;
};

}  // namespace

void AddGradients(const EvaluatedNode& evaluated, std::span<const float> gradient,
                  std::span<const std::span<float>> sums) {
  if (std::ranges::all_of(sums, &std::span<float>::empty)) return;
  std::visit(Backward(evaluated, gradient, sums), evaluated.primitive);
}

}  // namespace kiln
