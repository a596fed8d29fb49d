// Pooling and resizing of bytes. These kernels take the result to have the input's steps.

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/integer_rules.h"
#include "compiler/import/tflite/windows.h"
#include "compiler/lowering/math.h"

namespace kiln::tflite {
namespace {

template <bool kAverages>
std::optional<NodeId> PoolOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const auto& options = op.Options<fb::Pool2DOptions>();
  const std::optional<CodedInput> x = op.Codes(0);
  const std::optional<QuantizedRange> range = CodesAfter(options.activation(), out);
  if (!x || !range || x->offset != out.offset) return std::nullopt;
  const Window window = PoolWindow(b, x->codes, options);
  if (!kAverages) return SaturateTo(b, b.Pool(ScalarOp::kMax, x->codes, window), *range);
  // Ties go away from the stored 0, which need not be the real one.
  const NodeId stored = AveragePool(b, Sub(b, x->codes, x->offset), window);
  return SaturateTo(b, Add(b, stored, x->offset), *range);
}

constexpr int kPositionBits = 10;

// For each position of the result along one axis, the two cells that it lies between and their
// weights.
struct Neighbours {
  std::array<NodeId, 2> cells, weights;
};

// The int8 kernel has positions and weights in units of 2^-kPositionBits, and the other in floats.
Neighbours FindNeighbours(GraphBuilder& b, const fb::ResizeBilinearOptions& options,
                          bool in_fixed_point, int axis, int64_t from, int64_t to) {
  const int64_t corner = options.align_corners() && to > 1 ? 1 : 0;
  const int64_t fixed_step =
      (((from - corner) << kPositionBits) + (to - corner) / 2) / (to - corner);
  const float step = static_cast<float>(from - corner) / static_cast<float>(to - corner);
  const int centre = options.half_pixel_centers() ? 1 : 0;
  const float half = 0.5F * static_cast<float>(centre);
  std::array<Ints, 2> cells;
  std::vector<float> fractions;
  for (int64_t i = 0; i < to; ++i) {
    const int64_t fixed = i * fixed_step + centre * (fixed_step / 2 - (1 << (kPositionBits - 1)));
    const double position = in_fixed_point ? std::ldexp(static_cast<double>(fixed), -kPositionBits)
                                           : (static_cast<float>(i) + half) * step - half;
    const double below = std::max(std::floor(position), 0.0);
    cells[0].push_back(std::min(static_cast<int64_t>(below), from - 1));
    cells[1].push_back(std::min(static_cast<int64_t>(std::ceil(position)), from - 1));
    fractions.push_back(static_cast<float>(position - below));
  }
  Shape table(4, 1);
  table[axis] = to;
  const NodeId after = b.Floats(fractions, table);
  Neighbours found = {{b.Integers(cells[0], {to}), b.Integers(cells[1], {to})},
                      {Sub(b, 1, after), after}};
  if (!in_fixed_point) return found;
  for (NodeId& weights : found.weights) {
    weights = Cast(b, Mul(b, weights, 1 << kPositionBits), ValueType::kInt);
  }
  return found;
}

std::optional<NodeId> ResizeBilinearOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  constexpr int64_t kLongestAxis = 1 << 20;
  const auto& options = op.Options<fb::ResizeBilinearOptions>();
  const std::optional<CodedInput> x = op.Codes(0);
  if (!x || x->offset != out.offset || b.rank(x->codes) != 4 || b.IsBounded(x->codes) ||
      !b.IsConstant(op.Input(1)) || (options.align_corners() && options.half_pixel_centers())) {
    return std::nullopt;
  }
  const Shape from = b.shape(x->codes);
  const Ints to = op.ConstantInts(1, "the new size", 2);
  if (ElementCount(from) == 0 || std::ranges::min(to) < 1 || std::ranges::max(to) > kLongestAxis) {
    return std::nullopt;
  }
  const bool is_int8 = x->offset != 0;
  const Neighbours rows = FindNeighbours(b, options, is_int8, 1, from[1], to[0]);
  const Neighbours columns = FindNeighbours(b, options, is_int8, 2, from[2], to[1]);
  const auto term = [&](int row, int column) {
    NodeId corner = b.Gather(b.Gather(x->codes, rows.cells[row], 1), columns.cells[column], 2);
    if (!is_int8) corner = Cast(b, corner, ValueType::kFloat);
    return Mul(b, Mul(b, corner, rows.weights[row]), columns.weights[column]);
  };
  NodeId sum = term(0, 0);
  for (int corner = 1; corner < 4; ++corner) sum = Add(b, sum, term(corner % 2, corner / 2));
  if (!is_int8) return SaturateTo(b, Add(b, sum, 0.5), kAllCodes);
  sum = Sub(b, sum, x->offset << (2 * kPositionBits));
  const NodeId stored = Binary(b, ScalarOp::kRoundedShift, sum, 2 * kPositionBits);
  return SaturateTo(b, Add(b, stored, x->offset), kAllCodes);
}

constexpr IntegerRule kIntegerImageRules[] = {
    {"AVERAGE_POOL_2D", PoolOfCodes<true>},
    {"MAX_POOL_2D", PoolOfCodes<false>},
    {"RESIZE_BILINEAR", ResizeBilinearOfCodes},
};

}  // namespace

std::span<const IntegerRule> IntegerImageRules() { return kIntegerImageRules; }

}  // namespace kiln::tflite
