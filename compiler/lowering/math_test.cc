#include "compiler/lowering/math.h"

#include <cmath>

#include "compiler/graph/testing.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

auto Near(const Floats& expected) { return testing::Pointwise(testing::FloatNear(1e-5), expected); }

TEST(Math, FloorDivisionFollowsTheDivisor) {
  for (const ValueType type : {ValueType::kInt, ValueType::kFloat}) {
    GraphBuilder b;
    const NodeId x = Cast(b, b.Integers({7, -7, 7, -7, -6}, {5}), type);
    const NodeId y = Cast(b, b.Integers({2, 2, -2, -2, 2}, {5}), type);
    EXPECT_EQ(IntsOf(b, FloorDiv(b, x, y)), (Ints{3, -4, -4, 3, -3}));
    EXPECT_EQ(IntsOf(b, FloorMod(b, x, y)), (Ints{1, 1, -1, -1, 0}));
  }
}

TEST(Math, NarrowCastsWrap) {
  GraphBuilder b;
  const NodeId x = b.Integers({200, -1, 65537}, {3});
  EXPECT_EQ(IntsOf(b, Cast(b, x, DataType::kInt8)), (Ints{-56, -1, 1}));
  EXPECT_EQ(IntsOf(b, Cast(b, x, DataType::kUint16)), (Ints{200, 65535, 1}));
}

TEST(Math, ActivationsHoldAtLargeValues) {
  GraphBuilder b;
  const NodeId x = b.Floats({-200, -1, 1, 200}, {4});
  EXPECT_THAT(FloatsOf(b, Clamp(b, x, 0, 6)), Near({0, 0, 1, 6}));
  EXPECT_THAT(FloatsOf(b, LeakyRelu(b, x, 2)), Near({-400, -2, 1, 200}));
  EXPECT_THAT(FloatsOf(b, Elu(b, x, 2)), Near({-2, -1.264241, 1, 200}));
  EXPECT_THAT(FloatsOf(b, HardSwish(b, x)), Near({0, -1.0 / 3, 2.0 / 3, 200}));
  EXPECT_THAT(FloatsOf(b, Gelu(b, x)), Near({0, -0.158655, 0.841345, 200}));
  EXPECT_THAT(FloatsOf(b, GeluTanh(b, x)), Near({0, -0.158808, 0.841192, 200}));
  EXPECT_THAT(FloatsOf(b, Softplus(b, x)), Near({0, 0.313262, 1.313262, 200}));
}

TEST(Math, Normalisations) {
  GraphBuilder b;
  const NodeId x = b.Floats({1000, 1000, 0, std::log(3.0F)}, {2, 2});
  EXPECT_THAT(FloatsOf(b, Softmax(b, x, -1)), Near({0.5, 0.5, 0.25, 0.75}));
  EXPECT_THAT(FloatsOf(b, Exp(b, LogSoftmax(b, x, -1))), Near({0.5, 0.5, 0.25, 0.75}));
  EXPECT_THAT(FloatsOf(b, L2Normalize(b, b.Floats({3, 4, 0, 0}, {2, 2}), {1}, 1e-6)),
              Near({0.6, 0.8, 0, 0}));
  EXPECT_EQ(FloatsOf(b, Mean(b, Counting(b, {2, 2}), {0})), (Floats{2, 3}));
  EXPECT_EQ(IntsOf(b, Mean(b, b.Integers({-1, -2}, {2}), {0})), Ints{-1});
}

TEST(Math, ArgMaxBreaksTies) {
  GraphBuilder b;
  const NodeId x = b.Floats({1, 5, 5, 1}, {4});
  EXPECT_EQ(IntsOf(b, ArgMax(b, x, 0)), Ints{1});
  EXPECT_EQ(IntsOf(b, ArgMax(b, x, 0, Tie::kLast)), Ints{2});
  EXPECT_EQ(IntsOf(b, ArgMin(b, x, 0, Tie::kLast)), Ints{3});
  ArgMax(b, FloatInput(b, {0}), 0);
  EXPECT_ERROR(b.status(), "an empty axis");
}

TEST(Math, ALogSoftmaxNearZeroKeepsItsDigits) {
  GraphBuilder b;
  EXPECT_FLOAT_EQ(FloatsOf(b, LogSoftmax(b, b.Floats({0, -30}, {2}), 0))[0], -std::exp(-30.0F));
  EXPECT_THAT(FloatsOf(b, LogSoftmax(b, b.Floats({5, 5}, {2}), 0)), Near({-0.693147F, -0.693147F}));
}

TEST(Math, AnExclusiveProductStartsAtOne) {
  GraphBuilder b;
  EXPECT_EQ(FloatsOf(b, CumProd(b, Counting(b, {4}), 0, {.exclusive = true})),
            (Floats{1, 1, 2, 6}));
}

TEST(Math, CumSumAndOneHot) {
  GraphBuilder b;
  const NodeId x = Counting(b, {3});
  EXPECT_EQ(FloatsOf(b, CumSum(b, x, 0, {.exclusive = true})), (Floats{0, 1, 3}));
  EXPECT_EQ(FloatsOf(b, CumSum(b, x, 0, {.exclusive = true, .reverse = true})), (Floats{5, 3, 0}));
  EXPECT_EQ(FloatsOf(b, OneHot(b, b.Integers({1, 2, 0}, {3}), 2, 0, 7, 0)),
            (Floats{0, 0, 7, 7, 0, 0}));
}

}  // namespace
}  // namespace kiln
