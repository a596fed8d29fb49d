// Loops as the builder makes them, from the interpreter down to the devices.
#include "compiler/import/control_flow.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "tests/loops/beside_interpreter.h"

namespace kiln {
namespace {

class LoopGraphs : public BesideInterpreter {
 protected:
  using Nodes = std::vector<NodeId>;

  NodeId Always() { return b.Scalar(1, ValueType::kBool); }
  Graph Finish() { return std::move(b).Finish().value(); }

  GraphBuilder b;
};

// The two start alike, each is the other's next value, and they outgrow 32 bits.
TEST_P(LoopGraphs, CarriedValuesChangeAtOnce) {
  const NodeId first = Cast(b, b.Input("first", DataType::kInt32, {}), ValueType::kLong);
  const LoopResults results = b.Loop(60, Always(), {first, first}, [&](NodeId, const Nodes& last) {
    return PassValues{{last[1], Add(b, last[0], last[1])}, {last[0]}};
  });
  b.Output("last", DataType::kInt64, results.finals[0]);
  b.Output("all", DataType::kInt64, results.collected[0]);
  const Graph graph = Finish();
  ASSERT_OK_AND_ASSIGN(const auto outputs, Interpreter(graph).Run(Inputs{Int32s({}, {1})}));
  EXPECT_EQ(outputs[0].As<int64_t>()[0], 2'504'730'781'961);
  EXPECT_EQ(outputs[1].As<int64_t>()[10], 89);
  ExpectAlike(graph, {{Int32s({}, {1})}, {Int32s({}, {-3})}});
}

// What is computed before the loops is read in each pass, and must not be overwritten meanwhile.
TEST_P(LoopGraphs, NestAndCollect) {
  const NodeId weights = b.Constant(Waves({6, 6}));
  const NodeId rows = b.MatMul(b.Input("x", DataType::kFloat32, {5, 3, 6}), weights);
  const NodeId zeros = b.Filled(0, ValueType::kFloat, {3, 6});
  const LoopResults outer = b.Loop(5, Always(), {zeros}, [&](NodeId row, const Nodes& state) {
    const NodeId start = Softmax(b, Add(b, state[0], b.Gather(rows, row, 0)), 1);
    const LoopResults inner = b.Loop(3, Always(), {start}, [&](NodeId, const Nodes& x) {
      const NodeId next = Tanh(b, Add(b, b.MatMul(x[0], weights), start));
      return PassValues{{next}, {b.Transpose(next, {1, 0})}};
    });
    return PassValues{{Mul(b, inner.finals[0], 0.5)}, {inner.collected[0], start, zeros}};
  });
  for (const NodeId output : outer.collected) b.Output("y", DataType::kFloat32, Neg(b, output));
  b.Output("last", DataType::kFloat32, Add(b, outer.finals[0], rows));
  const Graph graph = Finish();
  const std::vector<Inputs> runs(2, {Waves({5, 3, 6})});
  ExpectAlike(graph, runs);
  ExpectAlike(graph, runs, {Precision::kF16, StorageType::kTexture}, /*is_large=*/true);
}

// Collatz's sequence reaches 1 from 6 in 8 steps, and from 27 in 111.
TEST_P(LoopGraphs, EndWithTheirConditionOrAtTheirBound) {
  const NodeId start = b.Input("n", DataType::kInt32, {});
  const auto step = [&](NodeId pass, const Nodes& last) {
    const NodeId n = last[0];
    const NodeId next =
        Select(b, Equal(b, FloorMod(b, n, 2), 0), Div(b, n, 2), Add(b, Mul(b, n, 3), 1));
    return PassValues{
        .next = {next, Add(b, pass, 1)}, .collected = {next}, .goes_on = Greater(b, next, 1)};
  };
  const LoopResults results =
      b.Loop(8, Greater(b, start, 1), {start, b.Scalar(0, ValueType::kInt)}, step);
  b.FailRunIf(results.is_cut_short, "too long");
  b.Output("steps", DataType::kInt32, results.finals[1]);
  b.Output("sequence", DataType::kInt32, results.collected[0]);
  const Graph graph = Finish();
  const std::vector<Inputs> runs = {
      {Int32s({}, {6})}, {Int32s({}, {1})}, {Int32s({}, {27})}, {Int32s({}, {4})}};
  Interpreter interpreter(graph);
  EXPECT_EQ(interpreter.Run(runs[0]).value()[0], Int32s({}, {8}));
  EXPECT_EQ(interpreter.Run(runs[1]).value()[0], Int32s({}, {0}));
  EXPECT_ERROR(interpreter.Run(runs[2]), "too long");
  EXPECT_EQ(interpreter.Run(runs[3]).value()[1], Int32s({2}, {2, 1}));
  ExpectAlike(graph, runs);
}

TEST_P(LoopGraphs, ACheckFailsTheRunFromAnyPassThatIsMade) {
  const NodeId trips = b.Input("trips", DataType::kInt32, {});
  const NodeId divisors = b.Input("divisors", DataType::kInt32, {4});
  const auto divide = [&](NodeId pass, const Nodes& last) {
    return PassValues{{Div(b, last[0], CheckedDivisor(b, b.Gather(divisors, pass, 0)))}};
  };
  const LoopResults results = RollLoop(b, trips, Always(), {b.Scalar(96, ValueType::kInt)}, divide);
  b.Output("y", DataType::kInt32, results.finals[0]);
  const Graph graph = Finish();
  const std::vector<Inputs> runs = {{Int32s({}, {4}), Int32s({4}, {2, 0, 2, 2})},
                                    {Int32s({}, {2}), Int32s({4}, {2, 3, 0, 0})},
                                    {Int32s({}, {0}), Int32s({4}, {0, 0, 0, 0})}};
  Interpreter interpreter(graph);
  EXPECT_TRUE(absl::IsOutOfRange(interpreter.Run(runs[0]).status()));
  EXPECT_EQ(interpreter.Run(runs[1]).value()[0], Int32s({}, {16}));
  EXPECT_EQ(interpreter.Run(runs[2]).value()[0], Int32s({}, {96}));
  ExpectAlike(graph, runs);
}

INSTANTIATE_TEST_SUITE_P(Each, LoopGraphs, testing::ValuesIn(kBackends),
                         [](const auto& test) { return Name(test.param); });

}  // namespace
}  // namespace kiln
