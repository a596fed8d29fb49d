#include "compiler/lowering/fourier.h"

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <random>

#include "compiler/graph/testing.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

Floats Noise(int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
  return values;
}

auto CloseTo(const Floats& expected) {
  return testing::Pointwise(testing::FloatNear(1e-4F), expected);
}

// One product, two and three stages, a large prime factor, and a prime that takes a convolution.
TEST(Fourier, EveryKindOfLengthGivesTheDefinitionsSum) {
  for (const int64_t length : {1, 2, 7, 64, 400, 2187, 202, 257, 526}) {
    SCOPED_TRACE(length);
    GraphBuilder b;
    const Floats real = Noise(length, 1);
    const Floats imaginary = Noise(length, 2);
    const Complex x = {b.Floats(real, {length}), b.Floats(imaginary, {length})};
    const Complex y = Dft(b, x, 0, length);
    const Floats y_real = FloatsOf(b, y.real);
    const Floats y_imaginary = FloatsOf(b, ImaginaryPart(b, y));
    ASSERT_OK(b.status());
    for (int64_t frequency = 0; frequency < length; frequency += 1 + length / 40) {
      std::complex<double> sum;
      for (int64_t time = 0; time < length; ++time) {
        const double turns = static_cast<double>(time * frequency) / static_cast<double>(length);
        sum += std::complex<double>(real[time], imaginary[time]) *
               std::polar(1.0, -2 * std::numbers::pi * turns);
      }
      EXPECT_NEAR(y_real[frequency], sum.real(), 1e-4);
      EXPECT_NEAR(y_imaginary[frequency], sum.imag(), 1e-4);
    }
    const Complex back = InverseDft(b, y, 0, length);
    EXPECT_THAT(FloatsOf(b, back.real), CloseTo(real));
    EXPECT_THAT(FloatsOf(b, ImaginaryPart(b, back)), CloseTo(imaginary));
  }
}

TEST(Fourier, ARealSignalComesBackFromOneSide) {
  for (const int64_t length : {1, 6, 7, 96}) {
    GraphBuilder b;
    const Floats signal = Noise(2 * length, 3);
    const Complex side = OneSidedDft(b, {b.Floats(signal, {length, 2})}, 0, length);
    EXPECT_EQ(b.shape(side.real), (Shape{length / 2 + 1, 2}));
    EXPECT_THAT(FloatsOf(b, InverseOneSidedDft(b, side, 0, length)), CloseTo(signal));
  }
}

TEST(Fourier, TheSignalIsCutOrPadded) {
  GraphBuilder b;
  EXPECT_EQ(FloatsOf(b, Dft(b, {Counting(b, {3})}, 0, 2).real), (Floats{3, -1}));
  EXPECT_EQ(FloatsOf(b, Dft(b, {Counting(b, {3})}, 0, 4).real), (Floats{6, -2, 2, -2}));
}

// A stage of radix r costs 4 r products an element, and there is one for every five bits. A prime
// takes two transforms of twice its length.
TEST(Fourier, ALongTransformCostsALogarithmPerElement) {
  for (const auto& [length, per_bit] : {std::pair<int64_t, int>{1 << 16, 32}, {8191, 4 * 32}}) {
    GraphBuilder b;
    const Complex y = Dft(b, {FloatInput(b, {length})}, 0, length);
    ASSERT_OK_AND_ASSIGN(const Graph graph, FinishWith(b, {y.real}));
    int64_t products = 0;
    for (const Node& node : graph.nodes()) {
      if (!node.Is<op::MatMul>()) continue;
      products += ElementCount(node.shape) * graph[node.operands[0]].shape.back();
    }
    EXPECT_LT(products, per_bit * std::log2(length) * length);
  }
  GraphBuilder b;
  Dft(b, {FloatInput(b, {1})}, 0, kLongestTransform + 1);
  EXPECT_ERROR(b.status(), "over the limit");
}

TEST(Fourier, AMagnitudeKeepsItsRange) {
  constexpr float kInfinite = std::numeric_limits<float>::infinity();
  GraphBuilder b;
  const Complex x = {b.Floats({0, -3, 0x3p100, 0x3p-100, kInfinite}, {5}),
                     b.Floats({0, 4, 0x4p100, 0x4p-100, kInfinite}, {5})};
  EXPECT_EQ(FloatsOf(b, Magnitude(b, x)), (Floats{0, 5, 0x5p100, 0x5p-100, kInfinite}));
}

}  // namespace
}  // namespace kiln
