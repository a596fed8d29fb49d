// Every other test of the compiler trusts the interpreter, so the results here are worked out from
// the primitives' definitions. Constant folding evaluates the nodes.
#include "compiler/graph/interpreter.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/graph/testing.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using enum ScalarOp;

constexpr int64_t kLeast = std::numeric_limits<int32_t>::min();
constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

TEST(Evaluate, FloatOps) {
  struct Case {
    ScalarOp op;
    Floats operands;
    double result;
  };
  constexpr double kPi = std::numbers::pi;
  const std::vector<Case> cases = {{kNeg, {2}, -2},
                                   {kAbs, {-2}, 2},
                                   {kSign, {-3}, -1},
                                   {kSign, {0}, 0},
                                   {kFloor, {-1.5}, -2},
                                   {kCeil, {-1.5}, -1},
                                   {kRound, {2.5}, 2},
                                   {kRound, {-3.5}, -4},
                                   {kSqrt, {9}, 3},
                                   {kRsqrt, {4}, 0.5},
                                   {kExp, {1}, std::numbers::e},
                                   {kLog, {2}, std::numbers::ln2},
                                   {kSin, {kPi / 6}, 0.5},
                                   {kCos, {kPi / 3}, 0.5},
                                   {kTan, {kPi / 4}, 1},
                                   {kAsin, {0.5}, kPi / 6},
                                   {kAcos, {0.5}, kPi / 3},
                                   {kAtan, {1}, kPi / 4},
                                   {kTanh, {std::numbers::ln2}, 0.6},
                                   {kSigmoid, {std::numbers::ln2}, 2.0 / 3},
                                   {kSigmoid, {-1000}, 0},
                                   {kErf, {1}, 0.8427008},
                                   {kIsNan, {NAN}, 1},
                                   {kIsNan, {kInfinity}, 0},
                                   {kToBool, {0.25}, 1},
                                   {kAdd, {3, 2}, 5},
                                   {kSub, {3, 2}, 1},
                                   {kMul, {3, 2}, 6},
                                   {kDiv, {3, 2}, 1.5},
                                   {kRem, {-7, 2}, -1},
                                   {kMin, {3, 2}, 2},
                                   {kMax, {3, 2}, 3},
                                   {kPow, {-2, 3}, -8},
                                   {kAtan2, {1, -1}, 3 * kPi / 4},
                                   {kLess, {2, 2}, 0},
                                   {kLessEqual, {2, 2}, 1},
                                   {kEqual, {NAN, NAN}, 0}};
  for (const Case& c : cases) {
    GraphBuilder b;
    std::vector<NodeId> operands;
    for (const float operand : c.operands) operands.push_back(b.Scalar(operand));
    EXPECT_NEAR(FloatsOf(b, b.Map(c.op, operands)).at(0), c.result, 1e-6) << Name(c.op);
  }
}

TEST(Evaluate, IntOpsWrapAndNeverTrap) {
  struct Case {
    ScalarOp op;
    int64_t x, y, result;
  };
  const std::vector<Case> cases = {{kAdd, kMost, 1, kLeast},
                                   {kMul, 65536, 65537, 65536},
                                   {kDiv, -7, 2, -3},
                                   {kDiv, 7, 0, 0},
                                   {kDiv, kLeast, -1, kLeast},
                                   {kRem, -7, 2, -1},
                                   {kRem, 7, 0, 0},
                                   {kRem, kLeast, -1, 0},
                                   {kAnd, 6, 3, 2},
                                   {kOr, 6, 3, 7},
                                   {kXor, 6, 3, 5},
                                   {kShiftLeft, 1, 33, 2},
                                   {kShiftRight, -8, 1, -4}};
  for (const Case& c : cases) {
    GraphBuilder b;
    EXPECT_EQ(IntsOf(b, b.Map(c.op, {b.Integers({c.x}, {}), b.Integers({c.y}, {})})),
              Ints{c.result})
        << Name(c.op);
  }
}

TEST(Evaluate, CastsAndSelection) {
  GraphBuilder b;
  const NodeId floats = b.Floats({-1.9F, 3e10F, -kInfinity, NAN}, {4});
  EXPECT_EQ(IntsOf(b, b.Map(kToInt, {floats})), (Ints{-1, kMost, kLeast, 0}));
  const NodeId ints = b.Integers({0, 5}, {2, 1});
  const NodeId bools = b.Map(kToBool, {ints});
  EXPECT_EQ(IntsOf(b, b.Map(kNot, {ints})), (Ints{-1, -6}));
  EXPECT_EQ(IntsOf(b, b.Map(kNot, {bools})), (Ints{1, 0}));
  EXPECT_EQ(FloatsOf(b, b.Map(kSelect, {bools, Counting(b, {2}), b.Scalar(9)})),
            (Floats{9, 9, 1, 2}));
}

TEST(Evaluate, Views) {
  GraphBuilder b;
  const NodeId x = Counting(b, {2, 3});
  EXPECT_EQ(FloatsOf(b, b.Transpose(Counting(b, {2, 2, 2}), {2, 0, 1})),
            (Floats{1, 3, 5, 7, 2, 4, 6, 8}));
  EXPECT_EQ(FloatsOf(b, b.Slice(x, {1, 4}, {0, -2}, {2, 3}, 9)), (Floats{9, 6, 4, 9, 6, 4}));
  EXPECT_EQ(FloatsOf(b, b.Concat({Counting(b, {2, 1}), x}, 1)), (Floats{1, 1, 2, 3, 2, 4, 5, 6}));
  EXPECT_EQ(FloatsOf(b, b.Gather(x, b.Integers({7, -1}, {2}), 1)), (Floats{3, 1, 6, 4}));
}

TEST(Evaluate, TransposeWiderThanAStrip) {
  GraphBuilder b;
  const Floats result = FloatsOf(b, b.Transpose(Counting(b, {70, 3}), {1, 0}));
  for (int i = 0; i < 210; ++i) EXPECT_EQ(result.at(i), i % 70 * 3 + i / 70 + 1);
}

TEST(Evaluate, Convolutions) {
  GraphBuilder b;
  const Window spread = {.stride = {2}, .dilation = {2}, .pad_before = {1}, .pad_after = {1}};
  EXPECT_EQ(FloatsOf(b, b.Conv(Counting(b, {1, 5, 1}), b.Floats({10, 1}, {2, 1, 1}), spread)),
            (Floats{2, 24, 40}));
  EXPECT_EQ(FloatsOf(b, b.Conv(Counting(b, {1, 2, 3, 1}), Counting(b, {2, 2, 1, 1}), {})),
            (Floats{37, 47}));
  EXPECT_EQ(FloatsOf(b, b.Conv(Counting(b, {1, 1, 4}), Counting(b, {1, 2, 4}), {}, 2)),
            (Floats{11, 14, 37, 44}));
  EXPECT_EQ(FloatsOf(b, b.Conv(Counting(b, {1, 2, 2}), Counting(b, {2, 1, 2}), {}, 2)),
            (Floats{10, 20}));
}

TEST(Evaluate, MatMulBroadcastsBatches) {
  GraphBuilder b;
  EXPECT_EQ(FloatsOf(b, b.MatMul(Counting(b, {2, 2}), Counting(b, {2, 2, 1}))),
            (Floats{5, 11, 11, 25}));
}

TEST(Evaluate, ReductionsPoolsAndScans) {
  GraphBuilder b;
  const NodeId x = Counting(b, {2, 2, 2});
  EXPECT_EQ(FloatsOf(b, b.Reduce(kAdd, x, {0, 2})), (Floats{14, 22}));
  EXPECT_EQ(FloatsOf(b, b.Reduce(kMin, x, {1})), (Floats{1, 2, 5, 6}));
  EXPECT_EQ(FloatsOf(b, b.Scan(kMul, x, 1)), (Floats{1, 2, 3, 8, 5, 6, 35, 48}));
  const NodeId negative = b.Floats({-1, -2, -3}, {1, 3, 1});
  const Window window = {.size = {2}, .stride = {2}, .pad_after = {1}};
  EXPECT_EQ(FloatsOf(b, b.Pool(kMax, negative, window)), (Floats{-1, -3}));
  EXPECT_EQ(FloatsOf(b, b.Pool(kAdd, negative, window)), (Floats{-3, -3}));
}

TEST(Interpreter, CarriesStatesAndConvertsPorts) {
  GraphBuilder b;
  const NodeId total = b.State(ValueType::kInt, {1});
  b.UpdateState(total, b.Map(kAdd, {total, b.Input("x", DataType::kUint8, {1})}));
  b.Output("total", DataType::kInt64, total);
  ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
  Interpreter interpreter(graph);
  const std::vector<Tensor> inputs = {{DataType::kUint8, {1}, {200}}};
  for (const int64_t expected : {0, 200, 400}) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> outputs, interpreter.Run(inputs));
    EXPECT_EQ(outputs[0].As<int64_t>()[0], expected);
  }
  EXPECT_ERROR(interpreter.Run({}), "takes 1 inputs");
  EXPECT_ERROR(interpreter.Run(std::vector{Tensor::Zeros(DataType::kUint8, {2})}),
               "must be uint8[1]");
}

}  // namespace
}  // namespace kiln
