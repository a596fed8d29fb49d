#include "compiler/graph/iota.h"

#include <numeric>

#include "compiler/graph/limits.h"

namespace kiln {

NodeId Iota(GraphBuilder& b, const Size& count, int64_t axis, int rank) {
  const int64_t extent = ExtentFor(count);
  if (!count.is_constant()) return b.WithSize(Iota(b, extent, axis, rank), axis, count);
  const int index = b.Axis(axis, rank);
  if (const absl::Status size = CheckShape({extent}); !size.ok() || !b.ok()) return b.Fail(size);
  Shape shape(rank, 1);
  shape[index] = extent;
  // A long one is computed from two short ones, so that a small model cannot ask for gigabytes.
  constexpr int64_t kLongestStored = int64_t{1} << 20;
  if (extent > kLongestStored) {
    const NodeId rows = Iota(b, DivideUp(extent, kLongestStored), 0, 2);
    const NodeId starts = b.Map(ScalarOp::kMul, {rows, b.ValueOf(kLongestStored)});
    const NodeId grid = b.Map(ScalarOp::kAdd, {starts, Iota(b, kLongestStored)});
    return b.Reshape(b.Slice(b.Reshape(grid, {-1}), {0}, {1}, {extent}), shape);
  }
  Tensor values = Tensor::Zeros(DataType::kInt32, shape);
  std::iota(values.As<int32_t>().begin(), values.As<int32_t>().end(), 0);
  return b.Constant(std::move(values));
}

}  // namespace kiln
