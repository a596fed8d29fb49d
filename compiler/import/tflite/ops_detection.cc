// Operators that turn a detector's boxes and scores into its detections.

#include <algorithm>

#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/detection.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/sorting.h"

namespace kiln::tflite {
namespace {

using enum ValueType;

NodeId CountOf(GraphBuilder& b, NodeId flags) { return Sum(b, Cast(b, flags, kInt), {0}); }

// Version 5 has a sixth input, which softens it, and gives the scores too.
Outputs NonMaxSuppression(GraphBuilder& b, const Operator& op) {
  enum Input : uint8_t { kBoxes, kScores, kMostPicks, kOverlap, kLeastScore, kSigma };
  RequireRank(b, op.Input(kBoxes), 2, "the boxes");
  RequireRank(b, op.Input(kScores), 1, "the scores");
  const int64_t most = op.ConstantInts(kMostPicks, "the number of boxes", 1)[0];
  const NodeId boxes = OrderCorners(b, op.Input(kBoxes));
  const NodeId scores = op.Input(kScores);
  const NodeId least = b.Reshape(op.Input(kLeastScore), {});
  // An overlap that equals the threshold suppresses too.
  const NodeId threshold = Sub(b, Mul(b, op.Input(kOverlap), 1 - 0x1p-24), 0x1p-100);
  Suppression suppression = {Unsqueeze(b, boxes, {0}),
                             Unsqueeze(b, scores, {0, 1}),
                             Greater(b, scores, least),
                             threshold,
                             {},
                             most};
  const std::optional<NodeId> sigma = op.OptionalInput(kSigma);
  if (sigma && SoleValue(b.node(*sigma)) != 0) {
    const NodeId is_soft = Greater(b, *sigma, 0);
    suppression.decay = b.Reshape(Select(b, is_soft, Div(b, -0.5, *sigma), 0), {});
  }
  const NodeId picks = b.Reshape(PickBoxes(b, suppression), {most});
  NodeId kept = b.Gather(scores, picks, 0);
  if (suppression.decay) {
    kept = DecayedScores(b, b.Gather(boxes, picks, 0), kept, *suppression.decay);
  }
  const NodeId is_picked = GreaterEqual(b, picks, 0);
  const NodeId counts = And(b, is_picked, Greater(b, kept, least));
  Outputs outputs = {Select(b, counts, picks, 0), b.Reshape(CountOf(b, counts), {})};
  if (sigma) outputs.insert(outputs.begin() + 1, Select(b, counts, kept, 0));
  return outputs;
}

// The encodings move and scale their anchors, which are centres and sizes.
NodeId DecodeBoxes(GraphBuilder& b, const Operator& op, FlexOptions& options) {
  const auto encoded = [&](int64_t first, const char* y, const char* x) {
    const std::vector scales = {static_cast<float>(options.Number(y)),
                                static_cast<float>(options.Number(x))};
    const NodeId pair = SliceAxis(b, op.Input(0), 2, first, 2);
    return Div(b, pair, b.Floats(scales, {2}));
  };
  const NodeId anchor_sizes = SliceAxis(b, op.Input(2), 1, 2, 2);
  const NodeId moves = Mul(b, encoded(0, "y_scale", "x_scale"), anchor_sizes);
  const NodeId centres = Add(b, moves, SliceAxis(b, op.Input(2), 1, 0, 2));
  const NodeId sizes = Mul(b, Exp(b, encoded(2, "h_scale", "w_scale")), anchor_sizes);
  return CornersAround(b, centres, sizes);
}

// Vectors with an element for each detection, or for each of its classes.
struct Detections {
  // Negative where there is none.
  NodeId anchors;
  NodeId classes;
  NodeId scores;
  NodeId count;
};

class PostProcess {
 public:
  PostProcess(GraphBuilder& b, const Operator& op) : b_(b), options_(op.NamedOptions()) {
    RequireRank(b, op.Input(0), 3, "the boxes");
    RequireRank(b, op.Input(1), 3, "the scores");
    RequireRank(b, op.Input(2), 2, "the anchors");
    most_ = options_.Int("max_detections");
    classes_each_ = options_.Int("max_classes_per_detection");
    const int64_t classes = options_.Int("num_classes");
    const int64_t background = b.extent(op.Input(1), 2) - classes;
    if (most_ < 1 || classes_each_ < 1 || classes < 1 || background < 0 || background > 1) {
      b.Fail("its numbers of detections and classes do not suit its scores");
    }
    boxes_ = DecodeBoxes(b, op, options_);
    scores_ = SliceAxis(b, Squeeze(b, op.Input(1), {0}), 1, background, classes);
  }

  Outputs Run() {
    if (!b_.ok()) return {};
    const Detections found = options_.Number("use_regular_nms", 0) != 0 ? ByClass() : ByBestClass();
    const auto output = [&](NodeId x, NodeId is_found) {
      const NodeId kept = Select(b_, is_found, Cast(b_, x, kFloat), 0);
      return Unsqueeze(b_, b_.WithSize(kept, 0, most_ * classes_each_), {0});
    };
    const NodeId is_found = GreaterEqual(b_, found.anchors, 0);
    const NodeId boxes = b_.Gather(Squeeze(b_, boxes_, {0}), found.anchors, 0);
    return {output(boxes, Unsqueeze(b_, is_found, {1})), output(found.classes, is_found),
            output(found.scores, is_found), Cast(b_, found.count, kFloat)};
  }

 private:
  // `scores` is [classes, anchors], and the result [classes, most].
  NodeId Pick(NodeId scores, int64_t most) {
    const NodeId is_candidate = GreaterEqual(b_, scores, options_.Number("nms_score_threshold"));
    const NodeId threshold = b_.Scalar(options_.Number("nms_iou_threshold"));
    return Squeeze(
        b_, PickBoxes(b_, {boxes_, Unsqueeze(b_, scores, {0}), is_candidate, threshold, {}, most}),
        {0});
  }

  // Each anchor competes with its best score, and a detection then lists its best classes.
  Detections ByBestClass() {
    const NodeId best = MoveAxis(b_, b_.Reduce(ScalarOp::kMax, scores_, {1}), 1, 0);
    const NodeId picks = b_.Reshape(Pick(best, most_), {most_});
    const NodeId rows = b_.Gather(scores_, picks, 0);
    const int64_t listed = std::min(classes_each_, b_.extent(scores_, 1));
    const Ranked top = listed == 1
                           ? Ranked{b_.Reduce(ScalarOp::kMax, rows, {1}), ArgMax(b_, rows, 1)}
                           : TopK(b_, rows, 1, listed, SortDirection::kDescending);
    const NodeId anchors = BroadcastTo(b_, Unsqueeze(b_, picks, {1}), {most_, listed});
    const auto spread = [&](NodeId x, double fill) {
      return b_.Reshape(b_.Slice(x, {0, 0}, {1, 1}, {most_, classes_each_}, fill), {-1});
    };
    return {spread(anchors, -1), spread(top.positions, 0), spread(top.values, 0),
            CountOf(b_, GreaterEqual(b_, picks, 0))};
  }

  // Each class is suppressed alone, and the best of all are kept.
  Detections ByClass() {
    constexpr int kUsualPerClass = 100;
    const int64_t each = std::min<int64_t>(
        SaturateToInt(options_.Number("detections_per_class", kUsualPerClass)), most_);
    const NodeId by_class = MoveAxis(b_, scores_, 1, 0);
    const NodeId picks = Pick(by_class, each);
    const NodeId is_picked = GreaterEqual(b_, picks, 0);
    const NodeId own = GatherElements(b_, by_class, picks, 1, Indices::kClamped);
    const NodeId scores = b_.Reshape(Select(b_, is_picked, own, kNoCandidate), {-1});
    const Ranked top =
        TopK(b_, scores, 0, std::min(most_, b_.extent(scores, 0)), SortDirection::kDescending);
    const NodeId anchors = b_.Gather(b_.Reshape(picks, {-1}), top.positions, 0);
    return {anchors, Div(b_, top.positions, static_cast<double>(each)), top.values,
            CountOf(b_, GreaterEqual(b_, anchors, 0))};
  }

  GraphBuilder& b_;
  FlexOptions options_;
  int64_t most_ = 0;
  int64_t classes_each_ = 0;
  // [1, anchors, 4] and [anchors, classes].
  NodeId boxes_;
  NodeId scores_;
};

Outputs DetectionPostProcess(GraphBuilder& b, const Operator& op) {
  return PostProcess(b, op).Run();
}

constexpr OperatorRule kDetectionRules[] = {
    {"NON_MAX_SUPPRESSION_V4", NonMaxSuppression},
    {"NON_MAX_SUPPRESSION_V5", NonMaxSuppression},
    {"TFLite_Detection_PostProcess", DetectionPostProcess},
};

}  // namespace

std::span<const OperatorRule> DetectionRules() { return kDetectionRules; }

}  // namespace kiln::tflite
