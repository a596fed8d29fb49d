#include "compiler/passes/winograd.h"

#include <cmath>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/testing.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

Floats Waves(int64_t count, float step) {
  Floats values(count);
  float angle = 0;
  for (float& value : values) value = std::sin(angle += step);
  return values;
}

absl::StatusOr<Graph> OneConvolution(const Shape& input, const Window& window) {
  GraphBuilder b;
  const NodeId x = FloatInput(b, input);
  return FinishWith(
      b, {b.Conv(x, b.Floats(Waves(9 * input[3] * 5, 1.7F), {3, 3, input[3], 5}), window)});
}

bool Convolves(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), &Node::Is<op::Conv>);
}

TEST(WinogradTest, GivesTheConvolutionForAnyPaddingAndSize) {
  for (const auto& [before, after] :
       {std::pair<Ints, Ints>{{1, 1}, {1, 1}}, {{0, 0}, {0, 0}}, {{2, 0}, {1, 3}}}) {
    const Shape shape = {2, 9, 12, 6};
    ASSERT_OK_AND_ASSIGN(const Graph graph,
                         OneConvolution(shape, {.pad_before = before, .pad_after = after}));
    ASSERT_OK_AND_ASSIGN(const Graph transformed, ApplyWinograd(graph, {.multiply_add_us = 1}));
    EXPECT_FALSE(Convolves(transformed));
    Tensor x = Tensor::Zeros(DataType::kFloat32, shape);
    std::ranges::copy(Waves(ElementCount(shape), 0.9F), x.As<float>().begin());
    ASSERT_OK_AND_ASSIGN(const auto expected, Interpreter(graph).Run({&x, 1}));
    ASSERT_OK_AND_ASSIGN(const auto actual, Interpreter(transformed).Run({&x, 1}));
    const std::span<const float> values = actual[0].As<float>();
    EXPECT_THAT(Floats(values.begin(), values.end()),
                testing::Pointwise(testing::FloatNear(1e-5F), expected[0].As<float>()));
  }
}

TEST(WinogradTest, LeavesStridesAndWhatWouldGetSlower) {
  ASSERT_OK_AND_ASSIGN(Graph strided, OneConvolution({1, 9, 12, 6}, {.stride = {2, 1}}));
  ASSERT_OK_AND_ASSIGN(strided, ApplyWinograd(strided, {.multiply_add_us = 1}));
  EXPECT_TRUE(Convolves(strided));
  ASSERT_OK_AND_ASSIGN(Graph narrow, OneConvolution({1, 9, 12, 6}, {}));
  ASSERT_OK_AND_ASSIGN(narrow, ApplyWinograd(narrow, {.multiply_add_us = 1, .byte_us = 1}));
  EXPECT_TRUE(Convolves(narrow));
}

}  // namespace
}  // namespace kiln
