#include "tests/kernels/graphs.h"

#include <random>

#include "compiler/lowering/detection.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/sorting.h"

namespace kiln {
namespace {

NodeId FloatInput(GraphBuilder& b, const Shape& shape) {
  return b.Input("x", DataType::kFloat32, shape);
}

NodeId Weights(GraphBuilder& b, const Shape& shape) {
  std::vector<float> values(ElementCount(shape));
  std::mt19937 random(values.size());
  for (float& value : values) value = static_cast<float>(random() >> 8) * 0x1p-26F - 0.125F;
  return b.Floats(values, shape);
}

NodeId ConvLayer(GraphBuilder& b, NodeId x, int64_t size, int64_t channels, int64_t groups = 1) {
  const NodeId weights = Weights(b, {size, size, b.extent(x, -1) / groups, channels});
  const NodeId sums = b.Conv(x, weights, WithSamePadding(b, x, {.size = {size, size}}), groups);
  return Clamp(b, Add(b, sums, Weights(b, {channels})), 0, 6);
}

NodeId InvertedResidual(GraphBuilder& b) {
  const NodeId stem = ConvLayer(b, FloatInput(b, {1, 28, 28, 3}), 3, 16);
  const NodeId wide = ConvLayer(b, ConvLayer(b, stem, 1, 64), 3, 64, 64);
  const NodeId gate = Sigmoid(b, ConvLayer(b, Mean(b, wide, {1, 2}), 1, 64));
  return Add(b, ConvLayer(b, Mul(b, wide, gate), 1, 16), stem);
}

NodeId DetectorHeads(GraphBuilder& b) {
  const NodeId x =
      b.Pool(ScalarOp::kMax, FloatInput(b, {1, 17, 17, 24}), {.size = {3, 3}, .stride = {2, 2}});
  const NodeId boxes = b.Reshape(ConvLayer(b, x, 3, 8), {-1});
  const NodeId scores = b.Reshape(ConvLayer(b, x, 1, 6), {-1});
  return b.Concat({boxes, scores}, 0);
}

NodeId Attention(GraphBuilder& b) {
  const NodeId x = FloatInput(b, {100, 128});
  const NodeId centred = Sub(b, x, Mean(b, x, {1}));
  const NodeId normal = Mul(b, centred, Rsqrt(b, Mean(b, Square(b, centred), {1})));
  const NodeId heads = b.Reshape(b.MatMul(normal, Weights(b, {128, 256})), {100, 4, 64});
  const NodeId rows = b.Transpose(heads, {1, 0, 2});
  const NodeId scores = b.MatMul(rows, b.Transpose(heads, {1, 2, 0}));
  return Gelu(b, b.MatMul(Softmax(b, scores, 2), rows));
}

NodeId HashedEmbedding(GraphBuilder& b) {
  const NodeId hashes = Mul(b, b.Input("tokens", DataType::kInt64, {33}), 1000003);
  const NodeId indices = Binary(b, ScalarOp::kRem, hashes, 101);
  const NodeId rows = Gather(b, Weights(b, {101, 20}), indices, 0, Indices::kFromEitherEnd);
  return b.Scan(ScalarOp::kAdd, rows, 0);
}

NodeId Codes(GraphBuilder& b, Encoding encoding, const Shape& shape) {
  std::vector<uint8_t> bytes(PackedBytes(encoding, ElementCount(shape)));
  std::mt19937 random(bytes.size());
  // Floats stay below 2 without the highest bit of their exponent.
  for (uint8_t& byte : bytes) byte = random() & (IsInteger(encoding) ? 0xff : 0xbf);
  return b.Constant(PackedTensor::Owning(encoding, shape, std::move(bytes)));
}

NodeId Quantized(GraphBuilder& b, Encoding encoding, const Shape& shape, const Ints& block) {
  const Shape grid = BlockGrid(shape, block);
  const NodeId codes = Codes(b, encoding, shape);
  const NodeId scales = Weights(b, grid);
  const NodeId zero_points = LeastOf(encoding) == 0 ? Codes(b, encoding, grid) : b.Scalar(0);
  return b.Dequantize(codes, scales, zero_points, block);
}

NodeId PackedWeights(GraphBuilder& b) {
  const NodeId tokens = b.Input("tokens", DataType::kInt32, {16});
  NodeId x = b.Gather(Quantized(b, Encoding::kInt4, {100, 128}, {1, 32}), tokens, 0);
  x = b.MatMul(x, Quantized(b, Encoding::kUint4, {128, 64}, {32, 1}));
  x = b.MatMul(x, Quantized(b, Encoding::kInt8, {64, 64}, {64, 1}));
  x = b.MatMul(x, Codes(b, Encoding::kBfloat16, {64, 32}));
  return b.MatMul(x, Codes(b, Encoding::kFloat16, {32, 10}));
}

NodeId Detections(GraphBuilder& b) {
  const NodeId boxes = FloatInput(b, {1, 500, 4});
  const NodeId scores = b.Input("scores", DataType::kFloat32, {1, 3, 500});
  const NodeId picks = PickBoxes(b, {boxes, scores, Greater(b, scores, 0), b.Scalar(0.5), {}, 40});
  const NodeId kept = b.Reshape(GatherElements(b, scores, picks, 2, Indices::kClamped), {-1});
  return TopK(b, kept, 0, 10, SortDirection::kDescending).values;
}

NodeId WideLayers(GraphBuilder& b) {
  return ConvLayer(b, ConvLayer(b, FloatInput(b, {1, 24, 24, 64}), 1, 160), 3, 160);
}

NodeId ByteProduct(GraphBuilder& b) {
  Tensor weights = Tensor::Zeros(DataType::kInt8, {256, 256});
  int next = 0;
  for (int8_t& weight : weights.As<int8_t>()) weight = static_cast<int8_t>(next++ * 37);
  const NodeId codes = Clamp(b, Cast(b, FloatInput(b, {512, 256}), ValueType::kInt), 0, 255);
  return Cast(b, b.MatMul(codes, b.Constant(std::move(weights))), ValueType::kFloat);
}

NodeId ScalarFunctions(GraphBuilder& b) {
  const NodeId x = FloatInput(b, {5, 7});
  NodeId sum = x;
  for (int i = 0; i < static_cast<int>(ScalarOp::kSelect); ++i) {
    const auto op = static_cast<ScalarOp>(i);
    if (!ResultType(op, std::vector(Arity(op), ValueType::kFloat))) continue;
    const NodeId value = Arity(op) == 1 ? Unary(b, op, x) : Binary(b, op, x, sum);
    sum = Add(b, sum, Cast(b, value, ValueType::kFloat));
  }
  return sum;
}

}  // namespace

std::vector<NamedGraph> FixedGraphs() {
  return {{"inverted-residual", InvertedResidual},
          {"detector-heads", DetectorHeads},
          {"attention", Attention},
          {"hashed-embedding", HashedEmbedding},
          {"packed-weights", PackedWeights},
          {"detections", Detections},
          {"wide-layers", WideLayers},
          {"byte-product", ByteProduct},
          {"scalar-functions", ScalarFunctions}};
}

}  // namespace kiln
