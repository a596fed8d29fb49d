// Longs and doubles give the same values after Simplify as the interpreter gives them before.
#include <limits>
#include <random>

#include "compiler/graph/interpreter.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/passes/simplify.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using enum ScalarOp;

constexpr int64_t kSide = 36;

// Numbers of every length, and those at the edges of a word.
Tensor Longs(const Shape& shape, uint32_t seed) {
  using Limits = std::numeric_limits<int64_t>;
  Ints edges = {
      0, 1, -1, Limits::min(), Limits::max(), (int64_t{1} << 60) + (int64_t{1} << 36) + 1};
  for (const int bits : {31, 32}) {
    for (const int64_t near : {-1, 0, 1}) {
      edges.insert(edges.end(), {(int64_t{1} << bits) + near, -(int64_t{1} << bits) + near});
    }
  }
  std::mt19937_64 random(seed);
  Tensor tensor = Tensor::Zeros(DataType::kInt64, shape);
  for (size_t i = 0; int64_t & value : tensor.As<int64_t>()) {
    const auto bits = static_cast<int64_t>(random());
    value = i < edges.size() ? edges[i] : bits >> (random() % 64);
    ++i;
  }
  return tensor;
}

class WideTypes : public testing::Test {
 protected:
  void Keep(NodeId value) {
    const ValueType type = b.type(value);
    b.Output(ToString(b.node(value).primitive),
             type == ValueType::kBool ? DataType::kBool : HostTypeOf(type), value);
  }

  void ExpectSameAfterSimplify(const std::vector<Tensor>& inputs) {
    ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
    ASSERT_OK_AND_ASSIGN(simplified, Simplify(graph));
    for (const Node& node : simplified.nodes()) ASSERT_LE(node.type, ValueType::kBool);
    Interpreter before(graph);
    Interpreter after(simplified);
    for (int run = 0; run < 2; ++run) {
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected, before.Run(inputs));
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> got, after.Run(inputs));
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(got[i] == expected[i]) << i << ": " << graph.outputs()[i].name;
      }
    }
  }

  GraphBuilder b;
  Graph simplified;
};

TEST_F(WideTypes, EveryScalarOpOnLongs) {
  const NodeId x = b.Input("x", DataType::kInt64, {kSide, 1});
  const NodeId y = b.Input("y", DataType::kInt64, {kSide});
  for (const ScalarOp op : {kNeg, kAbs, kSign, kNot, kToFloat, kToInt, kToBool})
    Keep(Unary(b, op, x));
  for (const ScalarOp op : {kAdd, kSub, kMul, kDiv, kRem, kMin, kMax, kLess, kLessEqual, kEqual,
                            kAnd, kOr, kXor, kShiftLeft, kShiftRight}) {
    Keep(Binary(b, op, x, y));
    Keep(Binary(b, op, b.Constant(Longs({kSide, 1}, 3)), y));
    // These fit an int, and some of their results do not.
    Keep(Binary(b, op, Cast(b, Cast(b, x, ValueType::kInt), ValueType::kLong),
                Binary(b, kRem, y, 41)));
  }
  for (const double scale : {0.37, 1.0, 3.0}) {
    Keep(Cast(b, Mul(b, Cast(b, x, ValueType::kFloat), scale), ValueType::kLong));
  }
  ExpectSameAfterSimplify({Longs({kSide, 1}, 1), Longs({kSide}, 2)});
}

TEST_F(WideTypes, ViewsReductionsAndStatesOfLongs) {
  const NodeId x = b.Input("x", DataType::kInt64, {5, 7, 9});
  const NodeId odd = Binary(b, kOr, x, 1);
  for (const ScalarOp op : {kAdd, kMul, kMin, kMax}) {
    Keep(b.Reduce(op, odd, {1}));
    Keep(b.Reduce(op, odd, {0, 2}));
  }
  Keep(b.Scan(kAdd, x, 2));
  Keep(b.Scan(kMul, odd, 1));
  Keep(Pad(b, b.Transpose(x, {2, 0, 1}), {1, 0, 2}, {0, 1, 0}, PadMode::kConstant, -0x1p40));
  Keep(b.Concat({b.Gather(x, b.Integers({4, 0, 1}, {3}), 0), x}, 0));
  const NodeId state = b.State(ValueType::kLong, {5, 7, 9});
  b.UpdateState(state, Add(b, state, x));
  Keep(state);
  ExpectSameAfterSimplify({Longs({5, 7, 9}, 4)});
}

TEST_F(WideTypes, LongsThatFitTakeOneInt) {
  const NodeId mask = b.Input("mask", DataType::kBool, {4});
  Keep(Add(b, b.Scan(kAdd, Cast(b, mask, ValueType::kLong), 0), 1));
  ExpectSameAfterSimplify({{DataType::kBool, {4}, {1, 1, 0, 1}}});
  EXPECT_FALSE(simplified.outputs()[0].high);
  EXPECT_EQ(simplified.size(), 5);
}

TEST_F(WideTypes, DoublesThatAreOnlyMovedOrFoldedAreExact) {
  const NodeId x = b.Input("x", DataType::kFloat64, {kSide});
  const NodeId narrow = Cast(b, Neg(b, Reverse(b, x, {0})), ValueType::kFloat);
  const NodeId one = Sub(b, Add(b, b.Scalar(0x1p40, ValueType::kDouble), 1), 0x1p40);
  Keep(Cast(b, Mul(b, narrow, Cast(b, one, ValueType::kFloat)), ValueType::kDouble));
  ExpectSameAfterSimplify({Convert(Longs({kSide}, 5), DataType::kFloat64).value()});
}

TEST_F(WideTypes, OneStepOfArithmeticOnFloatsNeedsNoDoubles) {
  const NodeId x = Cast(b, b.Input("x", DataType::kFloat32, {kSide}), ValueType::kDouble);
  Keep(Cast(b, Cast(b, Mul(b, x, 3), ValueType::kFloat), ValueType::kDouble));
  ExpectSameAfterSimplify({Convert(Longs({kSide}, 5), DataType::kFloat32).value()});
}

TEST(WideTypesRefusal, NamesTheNodeThatNeedsDoubles) {
  for (const bool computes : {true, false}) {
    GraphBuilder b;
    const NodeId x = b.Input("x", DataType::kFloat64, {4});
    b.SetOrigin("the sum");
    b.Output("y", DataType::kFloat64, computes ? Add(b, x, 1) : x);
    ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
    const absl::Status status = Simplify(graph).status();
    EXPECT_TRUE(absl::IsUnimplemented(status));
    EXPECT_ERROR(status, computes ? "the sum: the dtype float64" : "output 'y': the dtype float64");
  }
}

}  // namespace
}  // namespace kiln
