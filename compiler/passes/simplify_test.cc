// The forms that Simplify leaves. tests/random_graphs checks that it keeps the results.
#include "compiler/passes/simplify.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <string>

#include "compiler/graph/testing.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

using enum ScalarOp;

class SimplifyTest : public testing::Test {
 protected:
  // The first word of each node that is left, but for inputs and constants.
  std::string Simplified(const std::vector<NodeId>& outputs) {
    graph_ = Simplify(FinishWith(b, outputs).value()).value();
    b = {};
    std::string words;
    for (const Node& node : graph_.nodes()) {
      if (node.operands.empty()) continue;
      const std::string text = ToString(node.primitive);
      words += (words.empty() ? "" : " ") + text.substr(0, text.find(' '));
    }
    return words;
  }
  const Node& Result() const { return graph_[graph_.outputs()[0].node]; }

  NodeId Image() { return FloatInput(b, {1, 6, 8, 4}); }
  NodeId Conv(NodeId x, int64_t outputs = 4) {
    return b.Conv(x, Mul(b, Counting(b, {1, 1, b.extent(x, -1), outputs}), 0.5), {});
  }
  NodeId ChannelsFirst(NodeId x) { return b.Transpose(x, {0, 3, 1, 2}); }
  NodeId ChannelsLast(NodeId x) { return b.Transpose(x, {0, 2, 3, 1}); }
  NodeId PadImage(NodeId x, double fill) {
    return Pad(b, x, {0, 1, 1, 0}, {0, 1, 1, 0}, PadMode::kConstant, fill);
  }

  GraphBuilder b;
  Graph graph_;
};

TEST_F(SimplifyTest, DropsIdentities) {
  const NodeId x = Neg(b, Neg(b, Add(b, b.Filled(0, ValueType::kFloat, {4}), Image())));
  EXPECT_EQ(Simplified({Exp(b, Mul(b, 1, x))}), "exp");
  EXPECT_EQ(Simplified({Add(b, Counting(b, {1}), FloatInput(b, {1}))}), "add");
  EXPECT_EQ(Simplified({Mul(b, FloatInput(b, {1}), b.Filled(1, ValueType::kFloat, {5}))}), "slice");
}

TEST_F(SimplifyTest, LeavesBroadcastingToMaps) {
  const NodeId row = BroadcastTo(b, FloatInput(b, {1, 4}), {3, 4});
  EXPECT_EQ(Simplified({Add(b, row, FloatInput(b, {3, 4}))}), "add");
}

TEST_F(SimplifyTest, CheapensPowersAndDivisions) {
  EXPECT_EQ(Simplified({Binary(b, kPow, Image(), 2)}), "mul");
  EXPECT_EQ(Simplified({Div(b, 1, Binary(b, kPow, Image(), 0.5))}), "rsqrt");
  EXPECT_EQ(Simplified({Div(b, Image(), 41)}), "mul");
}

TEST_F(SimplifyTest, KeepsADivisionThatMustBeExact) {
  EXPECT_EQ(Simplified({Floor(b, Add(b, Div(b, Image(), 41), 1))}), "div add floor");
  EXPECT_EQ(Simplified({Floor(b, Div(b, Image(), 4))}), "mul floor");
  EXPECT_EQ(Simplified({Div(b, Image(), 1e-40)}), "div");
}

TEST_F(SimplifyTest, MergesEqualNodesAndConstants) {
  const NodeId x = Image();
  EXPECT_EQ(Simplified({Conv(x), Conv(x), Conv(x, 5)}), "conv conv");
}

TEST_F(SimplifyTest, MergesViews) {
  EXPECT_EQ(Simplified({b.Reshape(b.Reshape(Image(), {-1}), {2, -1})}), "reshape");
  EXPECT_EQ(Simplified({ChannelsLast(ChannelsFirst(Image()))}), "");
  EXPECT_EQ(Simplified({ChannelsFirst(FloatInput(b, {1, 1, 1, 4}))}), "reshape");
  EXPECT_EQ(Simplified({SliceAxis(b, PadImage(Image(), 0), 1, 0, 3)}), "slice");
  EXPECT_EQ(Simplified({b.Gather(FloatInput(b, {9}), b.Integers({1, 3, 5}, {3}), 0)}), "slice");
}

TEST_F(SimplifyTest, KeepsSlicesThatOneCannotReplace) {
  EXPECT_EQ(Simplified({PadImage(SliceAxis(b, Image(), 1, 1, 3), 0)}), "slice slice");
  EXPECT_EQ(Simplified({PadImage(PadImage(Image(), 1), 0)}), "slice slice");
}

TEST_F(SimplifyTest, CancelsTransposesBetweenLayers) {
  NodeId x = Relu(b, ChannelsFirst(Conv(Image())));
  x = Mul(b, x, Sigmoid(b, Sum(b, x, {2, 3})));
  x = b.Concat({Add(b, x, Counting(b, {4, 1, 1})), SliceAxis(b, x, 1, 0, 2)}, 1);
  x = b.Gather(x, b.Integers({0, 0, 1}, {3}), 2);
  EXPECT_EQ(Simplified({Conv(ChannelsLast(x))}),
            "conv max reduce sigmoid mul add slice concat gather conv");
}

TEST_F(SimplifyTest, ShufflesPixelsInTheLayoutOfConvolutions) {
  const NodeId deep = b.Reshape(ChannelsFirst(Conv(Image(), 12)), {1, 3, 2, 2, 6, 8});
  const NodeId wide = b.Reshape(b.Transpose(deep, {0, 1, 4, 2, 5, 3}), {1, 3, 12, 16});
  EXPECT_EQ(Simplified({Conv(ChannelsLast(wide))}), "conv reshape transpose reshape conv");
}

TEST_F(SimplifyTest, TurnsPatchesIntoTokensByAReshape) {
  const NodeId patches = b.Reshape(ChannelsFirst(Conv(Image())), {1, 4, 48});
  EXPECT_EQ(Simplified({b.Transpose(patches, {0, 2, 1})}), "conv reshape");
}

TEST_F(SimplifyTest, ReordersTheWeightsAfterAFlattenedTranspose) {
  const NodeId flat = b.Reshape(ChannelsFirst(Conv(Image())), {1, 192});
  EXPECT_EQ(Simplified({b.MatMul(flat, Counting(b, {192, 2}))}), "conv reshape matmul");
}

TEST_F(SimplifyTest, KeepsATailBesideItsProduct) {
  const NodeId product = b.Reshape(b.MatMul(FloatInput(b, {6, 3}), Counting(b, {3, 4})), {2, 3, 4});
  const NodeId biased = Add(b, product, Counting(b, {4}));
  EXPECT_EQ(Simplified({Add(b, biased, FloatInput(b, {2, 3, 4}))}),
            "matmul add reshape add reshape");
}

TEST_F(SimplifyTest, KeepsARowChainInOneShape) {
  const NodeId x = b.Reshape(Conv(Image()), {48, 4});
  const NodeId mean = Unsqueeze(b, Mul(b, Squeeze(b, Sum(b, x, {1}), {1}), 0.25), {1});
  EXPECT_EQ(Simplified({Softmax(b, Sub(b, x, mean), 1)}),
            "conv reshape reduce mul sub reduce sub exp reduce div");
}

TEST_F(SimplifyTest, FoldsOnlyNeutralPads) {
  const Window window = {.size = {3, 3}};
  const double lowest = -std::numeric_limits<double>::infinity();
  EXPECT_EQ(Simplified({Conv(PadImage(Image(), 0))}), "conv");
  EXPECT_EQ(Simplified({Conv(PadImage(Image(), 1))}), "slice conv");
  EXPECT_EQ(Simplified({Conv(ChannelsLast(Pad(b, Image(), {0, 0, 1, 1}, {0, 0, 1, 1})))}),
            "transpose conv");
  EXPECT_EQ(Simplified({b.Pool(kAdd, PadImage(Image(), 0), window)}), "pool");
  EXPECT_EQ(Simplified({b.Pool(kMax, PadImage(Image(), lowest), window)}), "pool");
  EXPECT_EQ(Simplified({b.Pool(kMax, PadImage(Image(), 0), window)}), "slice pool");
}

TEST_F(SimplifyTest, FoldsBatchNormalisation) {
  const NodeId channels = Counting(b, {4});
  const NodeId x = Add(b, Conv(Image()), channels);
  EXPECT_EQ(Simplified({Add(b, Div(b, Sub(b, x, 2), channels), channels)}), "conv add");
}

TEST_F(SimplifyTest, KeepsAScaleThatCannotJoinTheWeights) {
  const NodeId x = Conv(Image());
  EXPECT_EQ(Simplified({x, Mul(b, x, 2)}), "conv mul");
  EXPECT_EQ(Simplified({Mul(b, Conv(Image()), Counting(b, {8, 1}))}), "conv mul");
  EXPECT_EQ(Simplified({Mul(b, Conv(Image()), 1e6)}), "conv mul");
  const NodeId packed = b.Constant(Tensor::Zeros(DataType::kFloat16, {3, 3, 4, 4}));
  EXPECT_EQ(Simplified({Mul(b, b.Conv(Image(), packed, {}), 0.5)}), "conv mul");
}

TEST_F(SimplifyTest, ScalesTheSumsOfQuantizedWeightsUnlessBlocksCutThem) {
  const auto product = [&](const Shape& grid, const Ints& block) {
    const NodeId codes = b.Constant(Tensor::Zeros(DataType::kInt8, {64, 8}));
    const NodeId weights = b.Dequantize(codes, Counting(b, grid), b.Scalar(0), block);
    return b.MatMul(FloatInput(b, {2, 64}), weights);
  };
  EXPECT_EQ(Simplified({product({1, 8}, {64, 1})}), "matmul mul");
  EXPECT_EQ(Simplified({product({2, 8}, {32, 1})}), "dequantize matmul");
}

TEST_F(SimplifyTest, ReplacesGlobalAndSmallPools) {
  EXPECT_EQ(Simplified({b.Pool(kAdd, Image(), {.size = {6, 8}})}), "reduce");
  EXPECT_EQ(Simplified({b.Pool(kMax, Image(), {.size = {2, 1}, .stride = {2, 1}})}),
            "slice slice max");
  EXPECT_EQ(Simplified({b.Pool(kMax, Image(), {.size = {2, 2}})}), "pool");
}

TEST_F(SimplifyTest, SplitsWideConcatenations) {
  std::vector<NodeId> parts(300);
  std::ranges::generate(parts, [&] { return FloatInput(b, {1}); });
  Simplified({b.Concat(parts, 0)});
  EXPECT_EQ(Result().shape, Shape{300});
  for (const Node& node : graph_.nodes()) EXPECT_LE(node.operands.size(), kWidestConcat);
}

}  // namespace
}  // namespace kiln
