#include "compiler/lowering/integer_products.h"

#include <random>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/large_weights.h"
#include "compiler/graph/ranges.h"
#include "compiler/graph/testing.h"
#include "compiler/lowering/math.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

Tensor SeededIntegers(DataType type, const Shape& shape) {
  Tensor tensor = Tensor::Zeros(type, shape);
  std::mt19937 random(tensor.bytes.size());
  for (uint8_t& byte : tensor.bytes) byte = random();
  return tensor;
}

Ints NumbersOf(const Tensor& tensor) {
  const Tensor longs = Convert(tensor, DataType::kInt64).value();
  return {longs.As<int64_t>().begin(), longs.As<int64_t>().end()};
}

// A convolution along one axis, with a cell of padding at each end. One of a single tap is a matrix
// product, and is built as that.
struct IntegerLayerCase {
  DataType input_type, weights_type;
  int64_t length, taps, channels, outputs, groups;
  int zero_point, weights_zero_point;

  Ints PlainSums(const Ints& x, const Ints& w) const {
    const int64_t depth = channels / groups;
    Ints sums;
    for (int64_t i = 0; i < length * outputs; ++i) {
      const int64_t output = i % outputs;
      uint64_t sum = 0;
      for (int64_t term = 0; term < taps * depth; ++term) {
        const int64_t at = i / outputs + term / depth - taps / 2;
        const int64_t channel = output / (outputs / groups) * depth + term % depth;
        if (at < 0 || at >= length) continue;
        sum += (x[at * channels + channel] - zero_point) *
               (w[term * outputs + output] - weights_zero_point);
      }
      sums.push_back(static_cast<int32_t>(sum));
    }
    return sums;
  }

  // Returns the graph, once it has given those sums.
  Graph Check() const {
    const Tensor x = SeededIntegers(input_type, {1, length, channels});
    const Tensor w = SeededIntegers(weights_type, {taps, channels / groups, outputs});
    GraphBuilder b;
    const Factor input = {b.Input("x", x.type, x.shape), b.Scalar(zero_point, ValueType::kInt)};
    const Factor weights = {b.Constant(w), b.Scalar(weights_zero_point, ValueType::kInt)};
    const ConvGeometry geometry = {{.pad_before = {1}, .pad_after = {1}}, groups};
    b.Output(
        "y", DataType::kInt32,
        taps == 1 ? IntegerMatMul(b, input, weights) : IntegerConv(b, input, weights, geometry));
    Graph graph = std::move(b).Finish().value();
    const Tensor sums = Interpreter(graph).Run({{x}}).value()[0];
    EXPECT_EQ(NumbersOf(sums), PlainSums(NumbersOf(x), NumbersOf(w)));
    return graph;
  }
};

const Node& OperandOfProduct(const Graph& graph, int operand) {
  const auto product = std::ranges::find_if(graph.nodes(), &Node::Is<op::Conv, op::MatMul>);
  return graph[product->operands[operand]];
}

TEST(IntegerProducts, AreExactAndWrap) {
  using enum DataType;
  for (const DataType type : {kUint8, kInt16, kInt32}) {
    for (const int64_t length : {3, 11}) {
      for (const int64_t groups : {1, 2, 6}) {
        IntegerLayerCase{type, kInt8, length, 3, 6, 18, groups, 7, 0}.Check();
        IntegerLayerCase{type, type, length, 3, 6, 6, groups, 0, 0}.Check();
      }
      IntegerLayerCase{type, kUint8, length, 1, 37, 5, 1, 200, 3}.Check();
    }
  }
}

TEST(IntegerProducts, MultiplyUnsignedCodesBySignedBytes) {
  using enum DataType;
  for (const auto& [type, zero_point] : {std::pair(kInt8, 0), std::pair(kUint8, 128)}) {
    const Graph graph = IntegerLayerCase{kUint8, type, 9, 3, 8, 8, 1, 77, zero_point}.Check();
    EXPECT_EQ(EncodingOf(OperandOfProduct(graph, 1)), Encoding::kInt8);
    const Node& padded = OperandOfProduct(graph, 0);
    ASSERT_TRUE(padded.Is<op::Slice>());
    EXPECT_EQ(padded.As<op::Slice>()->fill, 77);
    EXPECT_TRUE(FindValueRanges(graph)[&padded - graph.nodes().data()].IsWithin(0, 255));
  }
}

TEST(IntegerProducts, KeepWeightsAsBytesWhereTheirDifferencesAreNone) {
  using enum DataType;
  const Graph graph = IntegerLayerCase{kUint8, kUint8, 9, 3, 8, 8, 1, 77, 90}.Check();
  const Node& centered = OperandOfProduct(graph, 1);
  ASSERT_TRUE(Applies(centered, {ScalarOp::kSub}));
  EXPECT_EQ(EncodingOf(graph[centered.operands[0]]), Encoding::kUint8);
}

TEST(IntegerProducts, ReadLargeWeightsInStrips) {
  using enum DataType;
  const Graph graph = IntegerLayerCase{kUint8, kInt8, 1, 1, 1030, 1030, 1, 5, 0}.Check();
  EXPECT_TRUE(IsLargeWeights(OperandOfProduct(graph, 1)));
}

TEST(IntegerPools, LeaveThePaddingOutAndRoundAwayFromZero) {
  GraphBuilder b;
  const NodeId x = b.Integers({-7, -2, 5, 16777217}, {1, 4, 1});
  const Window window = {.size = {2}, .pad_before = {1}};
  EXPECT_EQ(IntsOf(b, b.Pool(ScalarOp::kMax, x, window)), (Ints{-7, -2, 5, 16777217}));
  EXPECT_EQ(IntsOf(b, b.Pool(ScalarOp::kAdd, x, window)), (Ints{-7, -9, 3, 16777222}));
  EXPECT_EQ(IntsOf(b, AveragePool(b, x, window)), (Ints{-7, -5, 2, 8388611}));
}

}  // namespace
}  // namespace kiln
