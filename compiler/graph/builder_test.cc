#include "compiler/graph/builder.h"

#include <functional>
#include <string>

#include "compiler/graph/interval.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/testing.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using enum ScalarOp;

TEST(Builder, InfersShapes) {
  GraphBuilder b;
  const NodeId x = FloatInput(b, {2, 9, 8, 6});
  EXPECT_EQ(b.shape(b.Map(kAdd, {FloatInput(b, {3, 1, 5}), FloatInput(b, {4, 1})})),
            (Shape{3, 4, 5}));
  EXPECT_EQ(b.shape(b.Reshape(x, {-1, 48})), (Shape{18, 48}));
  EXPECT_EQ(b.shape(b.Transpose(x, {-1, 0, 2, 1})), (Shape{6, 2, 8, 9}));
  EXPECT_EQ(b.shape(b.Concat({x, x}, -2)), (Shape{2, 9, 16, 6}));
  EXPECT_EQ(b.shape(b.Gather(x, b.Integers({0, 2, 1}, {3, 1}), 1)), (Shape{2, 3, 1, 8, 6}));
  EXPECT_EQ(b.shape(b.Reduce(kMax, x, {-1, 1})), (Shape{2, 1, 8, 1}));
  const Window window = {.stride = {2, 1}, .dilation = {1, 2}, .pad_before = {1, 0}};
  EXPECT_EQ(b.shape(b.Conv(x, Counting(b, {3, 3, 2, 12}), window, 3)), (Shape{2, 4, 4, 12}));
  EXPECT_EQ(b.shape(b.MatMul(x, FloatInput(b, {9, 6, 5}))), (Shape{2, 9, 8, 5}));
  EXPECT_EQ(b.shape(b.MatMul(x, FloatInput(b, {6}))), (Shape{2, 9, 8}));
  EXPECT_EQ(b.shape(b.MatMul(FloatInput(b, {8}), x)), (Shape{2, 9, 6}));
  EXPECT_OK(b.status());
}

TEST(Builder, NamesWhatIsWrong) {
  using Mistake = std::function<void(GraphBuilder&, NodeId)>;
  const std::vector<std::pair<std::string, Mistake>> mistakes = {
      {"cannot broadcast",
       [](auto& b, NodeId x) {
         b.Map(kAdd, {x, FloatInput(b, {2})});
       }},
      {"does not take (float, float)",
       [](auto& b, NodeId x) {
         b.Map(kXor, {x, x});
       }},
      {"cannot reshape",
       [](auto& b, NodeId x) {
         b.Reshape(x, {5, -1});
       }},
      {"negative extent",
       [](auto& b, NodeId x) {
         b.Reshape(x, {-1, -1});
       }},
      {"not a permutation",
       [](auto& b, NodeId x) {
         b.Transpose(x, {0, 1, 1});
       }},
      {"axis 3 is out of range", [](auto& b, NodeId x) { b.Scan(kAdd, x, 3); }},
      {"cannot concatenate",
       [](auto& b, NodeId x) {
         b.Concat({x, FloatInput(b, {4})}, 0);
       }},
      {"indices must be int", [](auto& b, NodeId x) { b.Gather(x, x, 0); }},
      {"do not suit",
       [](auto& b, NodeId x) {
         b.Conv(x, Counting(b, {1, 2, 2}), {});
       }},
      {"does not fit", [](auto& b, NodeId x) { b.Pool(kMax, x, {.size = {5}}); }},
      {"stride", [](auto& b, NodeId x) { b.Pool(kMax, x, {.size = {1}, .stride = {0}}); }},
      {"cannot multiply", [](auto& b, NodeId x) { b.MatMul(x, x); }},
      {"must be known when compiling", [](auto& b, NodeId x) { b.ConstantInts(x, "the axes"); }},
      {"only a state", [](auto& b, NodeId x) { b.UpdateState(x, x); }},
      {"declared int32", [](auto& b, NodeId x) { b.Output("y", DataType::kInt32, x); }},
      {"over the limit of 8", [](auto& b, NodeId) { FloatInput(b, Shape(9, 1)); }},
      {"elements",
       [](auto& b, NodeId) {
         FloatInput(b, {kMaxElements, 0, kMaxElements});
       }},
  };
  for (const auto& [message, mistake] : mistakes) {
    GraphBuilder b;
    mistake(b, FloatInput(b, {1, 4, 3}));
    EXPECT_ERROR(std::move(b).Finish(), message);
  }
}

TEST(Builder, KeepsTheFirstErrorWithItsOrigin) {
  GraphBuilder b;
  b.SetOrigin("first");
  const NodeId placeholder = b.Fail("broken");
  b.SetOrigin("second");
  const NodeId result = b.Conv(b.Transpose(placeholder, {1, 0}), placeholder, {});
  EXPECT_EQ(FinishWith(b, {result}).status().message(), "first: broken");
}

TEST(Builder, RefusesAnIntegerBeyond32Bits) {
  GraphBuilder b;
  b.Integers({int64_t{1} << 40}, {});
  EXPECT_EQ(b.status().code(), absl::StatusCode::kOutOfRange);
}

TEST(Builder, FoldsConstantsUnlessTheyGrowMuch) {
  GraphBuilder b;
  EXPECT_EQ(FloatsOf(b, b.Map(kMul, {Counting(b, {3}), b.Scalar(2)})), (Floats{2, 4, 6}));
  const NodeId table = b.Map(kMul, {Counting(b, {1000, 1}), Counting(b, {1000})});
  EXPECT_EQ(b.ConstantValue(table), nullptr);
}

TEST(Builder, RefusesFoldingThatWouldTakeLong) {
  GraphBuilder b;
  const NodeId matrix = Counting(b, {1100, 1100});
  b.MatMul(matrix, matrix);
  EXPECT_ERROR(b.status(), "constant folding is over the limit");
}

TEST(Builder, ComputesNothingFromEmptyTensors) {
  GraphBuilder b;
  const NodeId empty = FloatInput(b, {2, 0});
  const NodeId full = FloatInput(b, {2, 3});
  EXPECT_EQ(b.Concat({empty, full}, 1), full);
  EXPECT_EQ(FloatsOf(b, b.Reduce(kMul, empty, {1})), (Floats{1, 1}));
  EXPECT_EQ(FloatsOf(b, b.MatMul(empty, FloatInput(b, {0, 1}))), (Floats{0, 0}));
}

TEST(Builder, DropsWhatNoOutputNeeds) {
  GraphBuilder b;
  const NodeId x = FloatInput(b, {3});
  b.Map(kExp, {FloatInput(b, {2})});
  b.State(ValueType::kFloat, {3});
  ASSERT_OK_AND_ASSIGN(const Graph graph, FinishWith(b, {b.Map(kNeg, {x})}));
  EXPECT_EQ(ToString(graph),
            "input 'x' float32 %0\ninput 'x' float32 %1\n"
            "%0 = float[3] input\n%1 = float[2] input\n%2 = float[3] neg %0\n"
            "output 'y' float32 %2\n");
}

TEST(InsideInterval, HoldsThePositionsInside) {
  for (int64_t start = -8; start <= 12; ++start) {
    for (int64_t step = -3; step <= 3; ++step) {
      const Interval span = InsideInterval(start, step, 6, 5);
      for (int64_t i = -1; i <= 6; ++i) {
        const int64_t position = start + i * step;
        EXPECT_EQ(i >= span.begin && i < span.end,
                  i >= 0 && i < 6 && position >= 0 && position < 5);
      }
    }
  }
}

}  // namespace
}  // namespace kiln
