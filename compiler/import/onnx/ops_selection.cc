// Operators that rank elements, or keep some of them.
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/detection.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"
#include "compiler/lowering/sorting.h"

namespace kiln::onnx {
namespace {

Size SoleSize(GraphBuilder& b, Call& call, int input, const std::string& what) {
  const Sizes sizes = b.SizesOf(b.Reshape(call.Input(input), {}), what);
  return b.ok() ? sizes.front() : 0;
}

NodeId LowerTopK(GraphBuilder& b, Call& call) {
  const Size k = call.Has("k") ? call.Int("k") : SoleSize(b, call, 1, "k");
  call.IgnoreAttribute("sorted");
  const auto direction =
      call.Flag("largest", true) ? SortDirection::kDescending : SortDirection::kAscending;
  const NodeId x = call.Input(0);
  const Ranked top = TopK(b, x, call.Int("axis", -1), k, direction);
  call.SetOutput(1, top.positions, DataType::kInt64);
  return top.values;
}

NodeId LowerNonZero(GraphBuilder& b, Call& call) {
  return call.Typed(MoveAxis(b, NonZeroCoordinates(b, call.Input(0)), 0, 1), DataType::kInt64);
}

NodeId LowerCompress(GraphBuilder& b, Call& call) {
  const NodeId x = call.Has("axis") ? call.Input(0) : ReshapeToSizes(b, call.Input(0), {-1});
  const NodeId positions = NonZeroPositions(b, call.InputOfRank(1, 1, 1));
  return Gather(b, x, positions, call.Int("axis", 0), Indices::kFromStart);
}

NodeId LowerUnique(GraphBuilder& b, Call& call) {
  const NodeId x = call.Has("axis") ? call.Input(0) : b.Reshape(call.Input(0), {-1});
  const int64_t axis = call.Int("axis", 0);
  const NodeId rows = Flatten(b, MoveAxis(b, x, axis, 0), 1);
  const UniqueRows unique = FindUniqueRows(b, rows, call.Flag("sorted", true));
  call.SetOutput(1, unique.firsts, DataType::kInt64);
  call.SetOutput(2, unique.inverse, DataType::kInt64);
  call.SetOutput(3, unique.counts, DataType::kInt64);
  return b.Gather(x, unique.firsts, axis);
}

NodeId ReadBoxes(GraphBuilder& b, Call& call) {
  const NodeId boxes = call.InputOfRank(0, 3, 3);
  if (!call.Flag("center_point_box")) return OrderCorners(b, boxes);
  const NodeId centres = SliceAxis(b, boxes, -1, 0, 2);
  return CornersAround(b, centres, SliceAxis(b, boxes, -1, 2, b.size(boxes, -1) - 2));
}

// A row of the result holds an image, a class and a box.
NodeId LowerNonMaxSuppression(GraphBuilder& b, Call& call) {
  enum Input : uint8_t { kScores = 1, kMostPicks, kOverlap, kLeastScore };
  const NodeId boxes = ReadBoxes(b, call);
  const NodeId scores = call.InputOfRank(kScores, 3, 3);
  const Size most =
      Clamp(call.Has(kMostPicks) ? SoleSize(b, call, kMostPicks, "the number of boxes") : 0, 0,
            b.extent(scores, 2));
  const NodeId threshold = call.Has(kOverlap) ? call.Input(kOverlap) : b.Scalar(0);
  const NodeId is_candidate = call.Has(kLeastScore)
                                  ? Greater(b, scores, b.Reshape(call.Input(kLeastScore), {}))
                                  : b.Scalar(1, ValueType::kBool);
  const NodeId picks = PickBoxes(b, {boxes, scores, is_candidate, threshold, {}, ExtentFor(most)});
  const NodeId places = NonZeroCoordinates(b, GreaterEqual(b, b.WithSize(picks, 2, most), 0));
  const NodeId picked = Unsqueeze(b, GatherNd(b, picks, places, Indices::kClamped), {1});
  return call.Typed(b.Concat({SliceAxis(b, places, 1, 0, 2), picked}, 1), DataType::kInt64);
}

}  // namespace

OperatorTable SelectionOperators() {
  return {
      {"Compress", LowerCompress}, {"NonMaxSuppression", LowerNonMaxSuppression},
      {"NonZero", LowerNonZero},   {"TopK", LowerTopK},
      {"Unique", LowerUnique},
  };
}

}  // namespace kiln::onnx
