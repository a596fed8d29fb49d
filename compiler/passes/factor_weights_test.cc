#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "compiler/graph/byte_weights.h"
#include "compiler/graph/testing.h"
#include "compiler/passes/simplify.h"

namespace kiln {
namespace {

constexpr int kRows = 256;

// Whether a product with two channels of these weights ends up with weights that fit bytes. If so,
// they and the scale after the product must come to the same numbers.
bool BecomesBytes(const std::function<float(int row, int channel)>& weight) {
  Floats weights;
  for (int i = 0; i < 2 * kRows; ++i) weights.push_back(weight(i / 2, i % 2));
  GraphBuilder b;
  const NodeId product = b.MatMul(FloatInput(b, {1, kRows}), b.Floats(weights, {kRows, 2}));
  const Graph graph = Simplify(FinishWith(b, {product}).value()).value();
  const Node& result = graph[graph.outputs()[0].node];
  if (result.Is<op::MatMul>()) return false;

  const auto second_operand = [&](const Node& node) {
    return graph[node.operands[1]].As<op::Constant>()->tensor->As<float>();
  };
  const auto scales = second_operand(result);
  const auto numbers = second_operand(graph[result.operands[0]]);
  for (size_t i = 0; i < weights.size(); ++i)
    EXPECT_FLOAT_EQ(numbers[i] * scales[i % 2], weights[i]);
  return ByteOffset(numbers).has_value();
}

TEST(FactorWeightsTest, FindsAScalePerChannelOrAZeroPoint) {
  EXPECT_TRUE(BecomesBytes(
      [](int row, int channel) { return (row % 255 - 127) * (channel == 0 ? 0.0137F : 3e-7F); }));
  EXPECT_TRUE(BecomesBytes([](int row, int /*channel*/) { return (row - 31) * 0.0137F; }));
  EXPECT_TRUE(BecomesBytes([](int row, int channel) { return channel * row * 0.1F; }));
}

TEST(FactorWeightsTest, LeavesWeightsThatBytesWouldChange) {
  EXPECT_FALSE(BecomesBytes([](int row, int /*channel*/) { return std::sin(row * 1.0F); }));
  EXPECT_FALSE(BecomesBytes(
      [](int row, int channel) { return row * 0.1F + (row == 9 && channel == 1 ? 1e-5F : 0); }));
  EXPECT_FALSE(
      BecomesBytes([](int row, int channel) { return row * (channel == 0 ? 0.1F : -0.1F); }));
  EXPECT_FALSE(BecomesBytes([](int row, int /*channel*/) { return row == 9 ? NAN : 0.0F; }));
}

}  // namespace
}  // namespace kiln
