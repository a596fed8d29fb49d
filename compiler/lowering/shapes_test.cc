#include "compiler/lowering/shapes.h"

#include <functional>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/testing.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using Lower = std::function<NodeId(GraphBuilder&, NodeId)>;

// An extent of -N is a bound.
Graph Build(const Shape& shape, const Lower& lower) {
  GraphBuilder b;
  Shape bounds = shape;
  for (int64_t& extent : bounds) extent = std::abs(extent);
  FloatInput(b, bounds);
  Sizes sizes;
  for (const int64_t extent : shape)
    sizes.push_back(extent < 0 ? b.AddDimension("n", -extent) : extent);
  const NodeId result = Cast(b, lower(b, b.BoundInput(0, sizes)), ValueType::kFloat);
  return FinishWith(b, {result}).value();
}

absl::StatusOr<std::vector<Tensor>> RunOn(const Graph& graph, const Shape& shape) {
  Tensor input = Tensor::Zeros(DataType::kFloat32, shape);
  std::iota(input.As<float>().begin(), input.As<float>().end(), 1.0F);
  return Interpreter(graph).Run({&input, 1});
}

// One graph for [2, up to 6, up to 5, 3] gives what a static one does at each size.
void ExpectSameAtEverySize(const Lower& lower) {
  const Graph bounded = Build({2, -6, -5, 3}, lower);
  for (int64_t height = 1; height <= 6; ++height) {
    for (int64_t width = 1; width <= 5; ++width) {
      const Shape shape = {2, height, width, 3};
      SCOPED_TRACE(ToString(shape));
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> found, RunOn(bounded, shape));
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> wanted, RunOn(Build(shape, lower), shape));
      ASSERT_EQ(found[0].shape, wanted[0].shape);
      for (size_t i = 0; i < found[0].As<float>().size(); ++i) {
        ASSERT_FLOAT_EQ(found[0].As<float>()[i], wanted[0].As<float>()[i]) << i;
      }
    }
  }
}

TEST(BoundedShapes, Reshapes) {
  ExpectSameAtEverySize([](GraphBuilder& b, NodeId x) { return ReshapeToSizes(b, x, {-1, 3}); });
  ExpectSameAtEverySize([](GraphBuilder& b, NodeId x) {
    return ReshapeToSizes(b, x, {2, b.size(x, 2), b.size(x, 1), 3});
  });
  ExpectSameAtEverySize([](GraphBuilder& b, NodeId x) {
    return ReshapeToSizes(b, x, {2, b.size(x, 1), -1});
  });
}

TEST(BoundedShapes, JoinsPadsAndTiles) {
  ExpectSameAtEverySize([](GraphBuilder& b, NodeId x) {
    return b.Concat({x, SliceAxis(b, x, 1, b.size(x, 1) - 1, 1), Reverse(b, x, {1, 2})}, 1);
  });
  for (const PadMode mode : {PadMode::kConstant, PadMode::kReflect, PadMode::kSymmetric,
                             PadMode::kEdge, PadMode::kWrap}) {
    ExpectSameAtEverySize([&](GraphBuilder& b, NodeId x) {
      return PadBySizes(b, x, {0, b.size(x, 2), 2, 0}, {0, 1, 3, 0}, mode, b.Scalar(-4));
    });
  }
  ExpectSameAtEverySize([](GraphBuilder& b, NodeId x) {
    return TileBySizes(b, x, {b.size(x, 1), 2, 1, 2});
  });
}

TEST(BoundedShapes, WindowsStopAtTheLiveEnd) {
  for (const int64_t stride : {1, 2, 3}) {
    ExpectSameAtEverySize([&](GraphBuilder& b, NodeId x) {
      const Window window = {.size = {3, 4}, .stride = {stride, stride}};
      return PaddedConv(b, x, Counting(b, {3, 4, 3, 2}), {window, 1, OddPadding::kAfter});
    });
    ExpectSameAtEverySize([&](GraphBuilder& b, NodeId x) {
      const Window window = {.stride = {stride, 2}, .pad_before = {1, 0}, .pad_after = {1, 1}};
      return TransposedConv(b, x, Counting(b, {3, 4, 3, 2}), Counting(b, {2}), window, 1);
    });
  }
  ExpectSameAtEverySize([](GraphBuilder& b, NodeId x) {
    return AveragePool(b, x, WithSamePadding(b, x, {.size = {2, 3}, .stride = {2, 1}}), {});
  });
  ExpectSameAtEverySize([](GraphBuilder& b, NodeId x) {
    return Resize(b, x, {ResizeAxisTo(b, x, 1, b.size(x, 1) * 2)},
                  {.interpolation = Interpolation::kLinear});
  });
}

TEST(BoundedShapes, ShapeArithmeticFoldsWhereItCan) {
  Build({2, -6}, [](GraphBuilder& b, NodeId x) {
    const NodeId shape = Cast(b, b.ValuesOf(b.sizes(x)), ValueType::kLong);
    EXPECT_EQ(IntsOf(b, Take(b, Mul(b, shape, 3), 0, 0)), Ints{6});
    EXPECT_EQ(IntsOf(b, Equal(b, shape, -1)), (Ints{0, 0}));
    const NodeId length = Take(b, shape, 0, 1);
    EXPECT_EQ(IntsOf(b, Sub(b, Div(b, Add(b, Mul(b, length, 4), 9), 4), length)), Ints{2});
    return x;
  });
}

TEST(BoundedShapes, ExtentsThatMustAgreeAreCheckedInEachRun) {
  const Graph graph = Build({-4, -4}, [](GraphBuilder& b, NodeId x) {
    return Add(b, x, b.Transpose(x, {1, 0}));
  });
  EXPECT_OK(RunOn(graph, {3, 3}).status());
  EXPECT_ERROR(RunOn(graph, {3, 2}).status(), "two extents differ");
}

TEST(BoundedShapes, ARangePastItsBoundFailsTheRun) {
  const Graph graph = Build({-100}, [](GraphBuilder& b, NodeId x) {
    const NodeId limit = b.Reshape(Sum(b, x, {0}), {});
    return Iota(b, CountSteps(b, b.Scalar(0), limit, b.Scalar(1)));
  });
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> outputs, RunOn(graph, {39}));
  EXPECT_EQ(outputs[0].shape, Shape{780});
  EXPECT_ERROR(RunOn(graph, {40}).status(), "longer than its bound of 800");
}

}  // namespace
}  // namespace kiln
