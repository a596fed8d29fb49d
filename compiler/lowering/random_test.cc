#include "compiler/lowering/random.h"

#include <cmath>
#include <limits>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/testing.h"
#include "compiler/lowering/math.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

// The mean of x^power.
double Moment(const Tensor& x, int power) {
  double sum = 0;
  for (const float value : x.As<float>()) sum += std::pow(value, power);
  return sum / static_cast<double>(ElementCount(x.shape));
}

TEST(Random, PhiloxGivesItsAuthorsAnswers) {
  const auto hash = [](uint32_t first, uint32_t second, uint32_t key) {
    GraphBuilder b;
    const auto word = [&](uint32_t bits) { return b.Integers({static_cast<int32_t>(bits)}, {}); };
    const auto [x, y] = Philox(b, {word(first), word(second)}, key);
    return std::pair<uint32_t, uint32_t>(IntsOf(b, x)[0], IntsOf(b, y)[0]);
  };
  EXPECT_EQ(hash(0, 0, 0), std::pair(0xff1dae59U, 0x6cd10df2U));
  EXPECT_EQ(hash(0x243f6a88, 0x85a308d3, 0x13198a2e), std::pair(0xdd7ce038U, 0xf62a4c12U));
}

// Each bound is about four standard errors.
TEST(Random, DrawsHaveTheirDistributionsMoments) {
  GraphBuilder b;
  const float never = -std::numeric_limits<float>::infinity();
  const NodeId logits = b.Floats({0, std::log(3.0F), never}, {1, 3});
  const std::vector<NodeId> draws = {
      RandomUniform(b, {100, 100}, 0), RandomNormal(b, {100, 100}, 0),
      Cast(b, RandomCategories(b, logits, 10000, 0), ValueType::kFloat)};
  ASSERT_OK_AND_ASSIGN(const Graph graph, FinishWith(b, draws));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, Interpreter(graph).Run({}));
  EXPECT_NEAR(Moment(results[0], 1), 0.5, 0.012);
  EXPECT_NEAR(Moment(results[0], 2), 1.0 / 3, 0.012);
  EXPECT_NEAR(Moment(results[1], 1), 0, 0.04);
  EXPECT_NEAR(Moment(results[1], 2), 1, 0.06);
  EXPECT_NEAR(Moment(results[1], 4), 3, 0.4);
  EXPECT_NEAR(Moment(results[2], 1), 0.75, 0.018);
  EXPECT_EQ(std::ranges::max(results[2].As<float>()), 1);
}

TEST(Random, CallsRunsAndSeedsDifferAndAFreshStateRepeats) {
  const auto draw = [](uint32_t seed, int runs) {
    GraphBuilder b;
    const Graph graph =
        FinishWith(b, {RandomUniform(b, {4}, seed), RandomUniform(b, {4}, seed)}).value();
    Interpreter interpreter(graph);
    for (int run = 1; run < runs; ++run) EXPECT_OK(interpreter.Run({}).status());
    return interpreter.Run({}).value();
  };
  EXPECT_EQ(draw(1, 2), draw(1, 2));
  EXPECT_NE(draw(1, 1)[0], draw(1, 1)[1]);
  EXPECT_NE(draw(1, 1)[0], draw(1, 2)[0]);
  EXPECT_NE(draw(1, 1)[0], draw(2, 1)[0]);
}

}  // namespace
}  // namespace kiln
