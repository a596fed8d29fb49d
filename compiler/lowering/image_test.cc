#include "compiler/lowering/image.h"

#include <random>

#include "compiler/graph/testing.h"
#include "compiler/lowering/quantization.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

void ExpectNear(GraphBuilder& b, NodeId x, const Floats& expected) {
  ASSERT_OK(b.status());
  EXPECT_THAT(FloatsOf(b, x), testing::Pointwise(testing::FloatNear(1e-4F), expected));
}

TEST(ImageTest, SamePaddingPutsTheOddCellWhereAsked) {
  GraphBuilder b;
  const NodeId x = FloatInput(b, {1, 6, 1});
  const Window window = {.size = {3}, .stride = {2}, .dilation = {2}};
  EXPECT_EQ(WithSamePadding(b, x, window), (Window{{3}, {2}, {2}, {1}, {2}}));
  EXPECT_EQ(WithSamePadding(b, x, window, OddPadding::kBefore), (Window{{3}, {2}, {2}, {2}, {1}}));
}

TEST(ImageTest, AnAverageCountsPaddingOnlyIfAskedAndOverhangNever) {
  GraphBuilder b;
  const NodeId x = Counting(b, {1, 4, 1});
  const Window window = {.size = {3}, .stride = {2}, .pad_before = {1}, .pad_after = {2}};
  ExpectNear(b, AveragePool(b, x, window), {1.5, 3, 4});
  ExpectNear(b, AveragePool(b, x, window, {.count_padding = true, .overhang = {1}}), {1, 3, 2});
}

// One spatial axis, counting values, and one input and two output channels per group.
Floats ScatterByDefinition(int64_t extent, int64_t groups, const Window& window, int64_t length) {
  Floats result(length * groups * 2);
  for (int64_t from = 0; from < extent * groups; ++from) {
    const int64_t group = from % groups;
    for (int64_t tap = 0; tap < window.size[0]; ++tap) {
      const int64_t to =
          from / groups * window.stride[0] - window.pad_before[0] + tap * window.dilation[0];
      for (int64_t channel = 0; to >= 0 && to < length && channel < 2; ++channel) {
        const int64_t weight = (tap * groups + group) * 2 + channel + 1;
        result[(to * groups + group) * 2 + channel] += static_cast<float>((from + 1) * weight);
      }
    }
  }
  return result;
}

TEST(ImageTest, TransposedConvolutionFollowsItsDefinition) {
  std::mt19937 random(1);
  const auto draw = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  for (int trial = 0; trial < 300; ++trial) {
    const Window window = {{draw(1, 4)}, {draw(1, 3)}, {draw(1, 3)}, {draw(-2, 2)}, {draw(-2, 2)}};
    const int64_t extent = draw(5, 6);
    const int64_t groups = draw(1, 2);
    const int64_t length = (extent - 1) * window.stride[0] +
                           (window.size[0] - 1) * window.dilation[0] + 1 - window.pad_before[0] -
                           window.pad_after[0];
    GraphBuilder b;
    const NodeId x = Counting(b, {1, extent, groups});
    const NodeId weights = Counting(b, {window.size[0], groups, 2});
    ExpectNear(b, TransposedConv(b, x, weights, std::nullopt, window, groups),
               ScatterByDefinition(extent, groups, window, length));
  }
}

TEST(ImageTest, ResizeFilters) {
  GraphBuilder b;
  const NodeId x = b.Floats({0, 8, 0, 0}, {4});
  ExpectNear(b, Resize(b, x, {{0, 2}}, {.interpolation = Interpolation::kLinear}), {4, 0});
  ExpectNear(b,
             Resize(b, x, {{0, 2}}, {.interpolation = Interpolation::kLinear, .antialias = true}),
             {3, 1});
  ExpectNear(b, Resize(b, x, {{0, 2}}, {.interpolation = Interpolation::kCubic}), {4.75, -0.75});
  ExpectNear(b,
             Resize(b, x, {{.extent = 2, .crop_start = 0.5, .crop_end = 2}},
                    {.interpolation = Interpolation::kLinear,
                     .coordinates = CoordinateMode::kCropAndResize,
                     .extrapolation = -1}),
             {4, -1});
}

TEST(ImageTest, AWideResizeFilterAveragesToo) {
  GraphBuilder b;
  const ResizeOptions options = {.interpolation = Interpolation::kLinear, .antialias = true};
  ExpectNear(b, Resize(b, Counting(b, {9, 9}), {{0, 1}, {1, 1}}, options), {41});
}

TEST(ImageTest, SamplePaddings) {
  GraphBuilder b;
  const NodeId x = Counting(b, {1, 3, 1});
  const NodeId positions = b.Floats({-1.5, 0.25, 2.5}, {1, 3});
  ExpectNear(b, Sample(b, x, {positions}, {}), {0, 1.25, 1.5});
  ExpectNear(b, Sample(b, x, {positions}, {.padding = SamplePadding::kBorder}), {1, 1.25, 3});
  ExpectNear(b, Sample(b, x, {positions}, {.padding = SamplePadding::kReflection}), {1.5, 1.25, 3});
  ExpectNear(
      b, Sample(b, x, {positions}, {.padding = SamplePadding::kReflection, .align_corners = true}),
      {2.5, 1.25, 2.5});
}

TEST(QuantizationTest, RoundsTiesAsAskedAndSaturates) {
  GraphBuilder b;
  const NodeId x = b.Floats({-999, -1, 1, 3, 999}, {5});
  const Quantization steps = {b.Scalar(2), b.Scalar(10, ValueType::kInt)};
  const QuantizedRange range = RangeOf(DataType::kUint8);
  EXPECT_EQ(IntsOf(b, Quantize(b, x, steps, range)), (Ints{0, 10, 10, 12, 255}));
  ExpectNear(b, FakeQuantize(b, x, steps, range, Ties::kAwayFromZero), {-20, -2, 2, 4, 490});
}

TEST(QuantizationTest, ParametersRunAlongTheirAxis) {
  GraphBuilder b;
  const Quantization rows = {b.Floats({1, 10}, {2}), b.Integers({0, 1}, {2}), 0};
  ExpectNear(b, Dequantize(b, b.Integers({1, 2, 3, 4}, {2, 2}), rows), {1, 2, 20, 30});
}

}  // namespace
}  // namespace kiln
