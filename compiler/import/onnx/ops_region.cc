// RoiAlign, which pools boxes of an image that are known only at run time.
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

// How the boxes divide into bins along one axis of the image. Positions count cells.
struct BinnedAxis {
  int64_t extent = 1;
  int64_t bins = 1;
  // Where each bin starts, [boxes, bins, 1], and the size of a box's bins, [boxes, 1, 1].
  NodeId starts;
  NodeId sizes;
};

// A box is x1, y1, x2, y2, so `coordinate` is 0 for the width and 1 for the height.
BinnedAxis ReadBins(GraphBuilder& b, Call& call, int coordinate, int64_t extent, int64_t bins) {
  const std::string name = "coordinate_transformation_mode";
  const bool is_half_pixel =
      (call.opset() >= 16 || call.Has(name)) &&
      call.Choice<bool>(name, {{"half_pixel", true}, {"output_half_pixel", false}});
  const NodeId boxes = b.Reshape(call.InputOfRank(1, 2, 2), {-1, 1, 4});
  const auto corner = [&](int index) {
    const NodeId scaled = Mul(b, SliceAxis(b, boxes, 2, index, 1), call.Float("spatial_scale", 1));
    return is_half_pixel ? Sub(b, scaled, 0.5) : scaled;
  };
  const NodeId start = corner(coordinate);
  const NodeId size = Sub(b, corner(coordinate + 2), start);
  const NodeId sizes = Div(b, is_half_pixel ? size : Max(b, size, 1), static_cast<double>(bins));
  const NodeId steps = Mul(b, Cast(b, Iota(b, bins, 1, 3), ValueType::kFloat), sizes);
  return {extent, bins, Add(b, start, steps), sizes};
}

// Where sample number `index` of `count` lies in each bin.
NodeId SamplePosition(GraphBuilder& b, const BinnedAxis& axis, NodeId index, Operand count) {
  return Add(b, axis.starts, Div(b, Mul(b, Add(b, index, 0.5), axis.sizes), count));
}

// The share of the float `cell` in a sample. One within a cell of the image reads the edge, and one
// further out is 0.
NodeId CellWeight(GraphBuilder& b, const BinnedAxis& axis, NodeId position, NodeId cell) {
  const auto extent = static_cast<double>(axis.extent);
  const NodeId distance = Abs(b, Sub(b, Clamp(b, position, 0, extent - 1), cell));
  const NodeId weight = Relu(b, Sub(b, 1, distance));
  return Select(b, Equal(b, position, Clamp(b, position, -1, extent)), weight, 0);
}

// The cells that the samples of each bin read, and their weights: [boxes, bins, 2 * samples].
struct BinTaps {
  NodeId cells;
  NodeId weights;
};

BinTaps FindBinTaps(GraphBuilder& b, const BinnedAxis& axis, int64_t samples) {
  const auto last = static_cast<double>(axis.extent - 1);
  const NodeId taps = Iota(b, 2 * samples);
  const NodeId indices = Cast(b, Div(b, taps, 2), ValueType::kFloat);
  const NodeId positions = SamplePosition(b, axis, indices, static_cast<double>(samples));
  const NodeId sides = Cast(b, Binary(b, ScalarOp::kAnd, taps, 1), ValueType::kFloat);
  const NodeId cells = Add(b, Floor(b, Clamp(b, positions, 0, last)), sides);
  return {Cast(b, Min(b, cells, last), ValueType::kInt), CellWeight(b, axis, positions, cells)};
}

// Combines the weighted cells of so many samples along each axis of a bin.
NodeId PoolSamples(GraphBuilder& b, ScalarOp op, NodeId x, NodeId images, const BinnedAxis& rows,
                   const BinnedAxis& columns, int64_t samples) {
  const BinTaps down = FindBinTaps(b, rows, samples);
  const BinTaps across = FindBinTaps(b, columns, samples);
  const auto as_rows = [&](NodeId taps) { return Unsqueeze(b, taps, {2, 4}); };
  const auto as_columns = [&](NodeId taps) { return Unsqueeze(b, taps, {1, 3}); };
  const NodeId first_rows = Mul(b, images, static_cast<double>(rows.extent));
  const NodeId starts = Mul(b, Add(b, first_rows, down.cells), static_cast<double>(columns.extent));
  const NodeId row_starts = as_rows(starts);
  const NodeId pixels = Add(b, row_starts, as_columns(across.cells));
  const NodeId row_weights = as_rows(down.weights);
  const NodeId weights = Mul(b, row_weights, as_columns(across.weights));

  const Shape bins = {b.extent(images, 0), rows.bins, columns.bins, -1};
  const NodeId table = Flatten(b, x, 3);
  const NodeId values = b.Gather(table, b.Reshape(pixels, bins), 0);
  const NodeId terms = Mul(b, values, Unsqueeze(b, b.Reshape(weights, bins), {4}));
  return Squeeze(b, b.Reduce(op, terms, {3}), {3});
}

// [boxes, bins, extent]: each cell's share in a bin's mean, with as many samples as the bin covers
// cells. Those are over half a cell apart, so only a few can touch one cell.
NodeId AdaptiveWeights(GraphBuilder& b, const BinnedAxis& axis) {
  constexpr int kSamplesNearCell = 6;
  const NodeId count = Unary(b, ScalarOp::kCeil, axis.sizes);
  const NodeId divisor = Max(b, count, 1);
  const NodeId cells = Cast(b, Iota(b, axis.extent), ValueType::kFloat);
  const NodeId spacing = Max(b, Div(b, axis.sizes, divisor), 0.5);
  const NodeId before = Div(b, Sub(b, Sub(b, cells, 1), axis.starts), spacing);
  const NodeId last = Sub(b, divisor, 1);
  const NodeId first = Clamp(b, Floor(b, Sub(b, before, 0.5)), 0, last);
  NodeId sum = b.Scalar(0);
  for (int i = 0; i < kSamplesNearCell; ++i) {
    const NodeId index = Add(b, first, i);
    const NodeId weight = CellWeight(b, axis, SamplePosition(b, axis, index, divisor), cells);
    sum = Add(b, sum, Select(b, Less(b, index, count), weight, 0));
  }
  return Div(b, sum, divisor);
}

// A box may need any number of samples, but their mean is a product with weights along each axis.
NodeId AverageAdaptively(GraphBuilder& b, NodeId x, NodeId images, const BinnedAxis& rows,
                         const BinnedAxis& columns) {
  const int64_t boxes = b.extent(images, 0);
  const int64_t batch = b.extent(x, 0);
  const int64_t channels = b.extent(x, 3);
  const NodeId is_own = Unsqueeze(b, Equal(b, images, Iota(b, batch)), {3});
  const NodeId down = Select(b, is_own, Unsqueeze(b, AdaptiveWeights(b, rows), {2}), 0);
  const NodeId matrix = Flatten(b, down, 2);
  const NodeId strips = b.MatMul(matrix, Flatten(b, x, 2));
  const NodeId across = Unsqueeze(b, AdaptiveWeights(b, columns), {1});
  return b.MatMul(across, b.Reshape(strips, {boxes, rows.bins, columns.extent, channels}));
}

NodeId LowerRoiAlign(GraphBuilder& b, Call& call) {
  using enum ScalarOp;
  const NodeId x = ToChannelsLast(b, call.InputOfRank(0, 4, 4));
  const BinnedAxis rows = ReadBins(b, call, 1, b.extent(x, 1), call.Int("output_height", 1));
  const BinnedAxis columns = ReadBins(b, call, 0, b.extent(x, 2), call.Int("output_width", 1));
  const int64_t boxes = b.extent(rows.starts, 0);
  CheckWithin(b, call.Input(2), 0, b.extent(x, 0) - 1, "a batch index");
  const NodeId images = b.Reshape(Cast(b, call.Input(2), ValueType::kInt), {boxes, 1, 1});
  const auto op = call.Choice<ScalarOp>("mode", {{"avg", kAdd}, {"max", kMax}});
  const int64_t samples = call.Int("sampling_ratio", 0);
  if (!b.ok() || boxes == 0) {
    return b.Filled(0, b.type(x), {0, b.extent(x, 3), rows.bins, columns.bins});
  }
  if (samples <= 0) {
    return op == kAdd ? ToChannelsFirst(b, AverageAdaptively(b, x, images, rows, columns))
                      : Refuse(b, "the mode 'max' without a sampling_ratio");
  }
  const NodeId pooled = PoolSamples(b, op, x, images, rows, columns, samples);
  const auto count = static_cast<double>(samples * samples);
  return ToChannelsFirst(b, op == kAdd ? Mul(b, pooled, 1 / count) : pooled);
}

}  // namespace

OperatorTable RegionOperators() { return {{"RoiAlign", LowerRoiAlign}}; }

}  // namespace kiln::onnx
