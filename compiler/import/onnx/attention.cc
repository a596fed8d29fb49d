#include "compiler/import/onnx/attention.h"

#include "absl/strings/str_cat.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::onnx {

NodeId SplitHeads(GraphBuilder& b, NodeId x, int64_t heads) {
  const int64_t features = b.extent(x, 2);
  if (heads < 1 || features % heads != 0) {
    return b.Fail(absl::StrCat(features, " features do not divide into ", heads, " heads"));
  }
  return MoveAxis(b, ReshapeToSizes(b, x, {b.size(x, 0), b.size(x, 1), heads, features / heads}), 2,
                  1);
}

NodeId MergeHeads(GraphBuilder& b, NodeId x) {
  const Sizes sizes = {b.size(x, 0), b.size(x, 2), b.extent(x, 1) * b.extent(x, 3)};
  return ReshapeToSizes(b, MoveAxis(b, x, 1, 2), sizes);
}

NodeId RepeatHeads(GraphBuilder& b, NodeId x, int64_t heads) {
  const int64_t own_heads = b.extent(x, 1);
  if (own_heads == heads) return x;
  if (own_heads == 0 || heads % own_heads != 0) {
    return b.Fail(absl::StrCat(heads, " query heads cannot share ", own_heads));
  }
  const int64_t sharers = heads / own_heads;
  return b.Gather(x, Div(b, Iota(b, heads), static_cast<double>(sharers)), 1);
}

NodeId SoftCap(GraphBuilder& b, NodeId scores, double cap) {
  return cap > 0 ? Mul(b, Tanh(b, Mul(b, scores, 1 / cap)), cap) : scores;
}

NodeId RotatePairs(GraphBuilder& b, NodeId x, NodeId cos, NodeId sin, int64_t pairs,
                   bool interleaved) {
  cos = Unsqueeze(b, cos, {1});
  sin = Unsqueeze(b, sin, {1});
  const NodeId real = SliceAxis(b, x, 3, 0, pairs, interleaved ? 2 : 1);
  const NodeId imaginary = SliceAxis(b, x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const auto turn = [&](ScalarOp op, NodeId first, NodeId second) {
    return b.Map(op, {Mul(b, first, cos), Mul(b, second, sin)});
  };
  const NodeId turned =
      Stack(b, {turn(ScalarOp::kSub, real, imaginary), turn(ScalarOp::kAdd, imaginary, real)},
            interleaved ? 4 : 3);
  const NodeId merged =
      b.Reshape(turned, {b.extent(x, 0), b.extent(x, 1), b.extent(x, 2), 2 * pairs});
  const NodeId rest = SliceAxis(b, x, 3, 2 * pairs, b.extent(x, 3) - 2 * pairs);
  return b.Concat({merged, rest}, 3);
}

}  // namespace kiln::onnx
