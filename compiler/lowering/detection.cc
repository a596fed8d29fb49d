#include "compiler/lowering/detection.h"

#include <cmath>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

NodeId Corner(GraphBuilder& b, NodeId boxes, int64_t corner) {
  return SliceAxis(b, boxes, -1, 2 * corner, 2);
}

NodeId Area(GraphBuilder& b, NodeId low, NodeId high) {
  return Squeeze(b, b.Reduce(ScalarOp::kMul, Relu(b, Sub(b, high, low)), {-1}), {-1});
}

}  // namespace

NodeId OrderCorners(GraphBuilder& b, NodeId boxes) {
  if (b.size(boxes, -1) != 4) return b.Fail("a box must be four numbers");
  const NodeId first = Corner(b, boxes, 0);
  const NodeId second = Corner(b, boxes, 1);
  return b.Concat({Min(b, first, second), Max(b, first, second)}, -1);
}

NodeId CornersAround(GraphBuilder& b, NodeId centres, NodeId sizes) {
  const NodeId halves = Mul(b, sizes, 0.5);
  return b.Concat({Sub(b, centres, halves), Add(b, centres, halves)}, -1);
}

NodeId PickBoxes(GraphBuilder& b, const Suppression& suppression) {
  const Size count = b.Agree(b.size(suppression.boxes, 1), b.size(suppression.scores, 2));
  const NodeId raised = Max(b, suppression.scores, std::nextafter(kNoCandidate, 0.0F));
  NodeId scores = b.WithSize(Select(b, suppression.is_candidate, raised, kNoCandidate), 2, count);
  scores = b.WithSize(b.Masked(scores, {2}, kNoCandidate), 2, ExtentFor(count));
  const NodeId boxes = b.WithSize(suppression.boxes, 1, ExtentFor(count));
  std::vector operands = {boxes, scores, suppression.threshold};
  if (suppression.decay) operands.push_back(*suppression.decay);
  const int64_t most = suppression.most_picks;
  const NodeId picks = b.Suppress(std::move(operands), std::min(most, ExtentFor(count)));
  return Pad(b, picks, {0, 0, 0}, {0, 0, most - b.extent(picks, 2)}, PadMode::kConstant, -1);
}

NodeId DecayedScores(GraphBuilder& b, NodeId boxes, NodeId scores, NodeId decay) {
  const int64_t count = b.extent(boxes, 0);
  const NodeId low = Corner(b, boxes, 0);
  const NodeId high = Corner(b, boxes, 1);
  const NodeId areas = Area(b, low, high);
  const NodeId common_low = Max(b, low, Unsqueeze(b, low, {1}));
  const NodeId both = Area(b, common_low, Min(b, high, Unsqueeze(b, high, {1})));
  const NodeId either = Sub(b, Add(b, areas, Unsqueeze(b, areas, {1})), both);
  const NodeId positions = Iota(b, count);
  const NodeId is_earlier = Less(b, positions, Unsqueeze(b, positions, {1}));
  const NodeId counts = And(b, is_earlier, Greater(b, both, 0));
  const NodeId squares = Select(b, counts, Square(b, Div(b, both, either)), 0);
  return Mul(b, scores, Exp(b, Mul(b, decay, Squeeze(b, Sum(b, squares, {1}), {1}))));
}

}  // namespace kiln
