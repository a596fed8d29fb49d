#include "compiler/lowering/integer_products.h"

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

// What `zero_point` in every element of a row gives. `matrices` is [..., K, N], and the result
// [..., 1, N] unless there is a zero point for each row.
NodeId ShareOfZeroPoint(GraphBuilder& b, NodeId zero_point, Factor matrices) {
  const int64_t depth = b.extent(matrices.codes, -2);
  const NodeId sums = b.MatMul(b.Integers(Ints(depth, 1), {1, depth}), matrices.codes);
  const NodeId centered = Sub(b, sums, Mul(b, matrices.zero_point, static_cast<double>(depth)));
  return Mul(b, centered, zero_point);
}

bool MayDeferZeroPoint(GraphBuilder& b, Factor x, Factor weights) {
  return b.ok() && b.IsConstant(weights.codes) && b.rank(weights.codes) > 1 &&
         ElementCount(b.shape(weights.codes)) > 0 && SoleValue(b.node(x.zero_point)) != 0;
}

}  // namespace

NodeId IntegerMatMul(GraphBuilder& b, Factor x, Factor weights) {
  // No view may come between the product and weights that are centred as they are loaded.
  if (const int missing = b.rank(x.codes) - b.rank(weights.codes); b.rank(weights.codes) > 1) {
    weights.codes = Unsqueeze(b, weights.codes, AxisRange(0, missing));
  }
  const NodeId centered = b.Centered(weights.codes, weights.zero_point);
  if (!MayDeferZeroPoint(b, x, weights) || b.rank(x.codes) < 2) {
    return b.MatMul(b.Centered(x.codes, x.zero_point), centered);
  }
  const NodeId sums = b.MatMul(x.codes, centered);
  return Add(b, sums, Neg(b, ShareOfZeroPoint(b, x.zero_point, weights)));
}

NodeId IntegerConv(GraphBuilder& b, Factor x, Factor weights, const ConvGeometry& geometry) {
  x.zero_point = b.Reshape(x.zero_point, {});
  const NodeId centered = b.Centered(weights.codes, weights.zero_point);
  if (!MayDeferZeroPoint(b, x, weights)) {
    return PaddedConv(b, b.Centered(x.codes, x.zero_point), centered, geometry);
  }
  const NodeId sums = PaddedConv(b, x.codes, centered, geometry, x.zero_point);
  const Factor matrix = {b.Reshape(weights.codes, {-1, b.extent(weights.codes, -1)}),
                         b.Reshape(weights.zero_point, {-1})};
  return Add(b, sums, Neg(b, ShareOfZeroPoint(b, x.zero_point, matrix)));
}

}  // namespace kiln
