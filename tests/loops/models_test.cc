// Loops and recurrent layers as models have them.
#include <array>

#include "compiler/graph/loops.h"
#include "compiler/import/onnx/test_model.h"
#include "compiler/import/tflite/model_writer.h"
#include "compiler/import/tflite/tflite_importer.h"
#include "compiler/passes/simplify.h"
#include "plan_format/protocol/input_shapes.h"
#include "tests/loops/beside_interpreter.h"

namespace kiln {
namespace {

namespace fb = tflite::fb;
using onnx::TestModel;

constexpr int kInt32Element = 6;

// Bidirectional, on a batch of 2 with 3 features, with 5 hidden units.
TestModel Layer(const std::string& op, int64_t gates, int64_t steps) {
  TestModel model = TestModel().Input("x", {steps, 2, 3}).Input("lengths", {2}, kInt32Element);
  model.Noise("w", {2, gates * 5, 3}).Noise("r", {2, gates * 5, 5}).Noise("b", {2, gates * 10});
  return model.Node(op, {"x", "w", "r", "b", "lengths"}, {"y"}, {{"direction", "bidirectional"}});
}

// A layer of a few steps is unrolled, and so shares nothing with the loop.
TEST(RecurrentLoops, GiveWhatUnrolledStepsDo) {
  const Tensor lengths = Int32s({2}, {7, 5});
  for (const auto& [op, gates] : {std::pair("RNN", 1), {"GRU", 3}, {"LSTM", 4}}) {
    ASSERT_OK_AND_ASSIGN(Tensor expected, Layer(op, gates, 7).Run({Waves({7, 2, 3}), lengths}));
    ASSERT_OK_AND_ASSIGN(const Tensor y, Layer(op, gates, 14).Run({Waves({14, 2, 3}), lengths}));
    expected.shape[0] = 14;
    expected.bytes.resize(y.bytes.size());
    ExpectClose(y, expected, 1e-6F);
  }
}

TEST(RecurrentLoops, DoNotGrowWithTheirLength) {
  const auto plan = [](int64_t steps) {
    const Graph graph = Layer("GRU", 3, steps).Import().value();
    return Compilation::Create(graph, {.name = "any"}, {}).value().PlanWithoutConstants().value();
  };
  EXPECT_LE(plan(4000).operations.size(), plan(40).operations.size());
  EXPECT_LE(plan(4000).operations.size(), 24);
}

using LoopModels = BesideInterpreter;

TEST_P(LoopModels, ABidirectionalLstmWithStepsLeftOver) {
  const std::vector<Inputs> runs = {{Waves({13, 2, 3}), Int32s({2}, {13, 6})},
                                    {Waves({13, 2, 3}), Int32s({2}, {14, 6})}};
  ExpectAlike(Layer("LSTM", 4, 13).Import().value(), runs, {}, /*is_large=*/true);
}

TEST_P(LoopModels, OnePlanOfALayerServesEveryLength) {
  TestModel model =
      TestModel().Input("x", {-1, 2, 3}).Noise("w", {2, 15, 3}).Noise("r", {2, 15, 5});
  model.Node("GRU", {"x", "w", "r"}, {"y", "last"}, {{"direction", "bidirectional"}});
  const std::vector<Inputs> runs = {{Waves({5, 2, 3})}, {Waves({1, 2, 3})}, {Waves({12, 2, 3})}};
  const Graph graph =
      model.Import({.input_shapes = {{"x", {UpTo(12), 2, 3}}}, .outputs = {"y", "last"}}).value();
  for (const Inputs& inputs : runs) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> outputs, Interpreter(graph).Run(inputs));
    ExpectClose(outputs[0], model.Run(inputs).value(), 1e-6F);
    ExpectClose(outputs[1], model.Run(inputs, {"last"}).value(), 1e-6F);
  }
  ExpectAlike(graph, runs);
}

TEST_P(LoopModels, AnRnnKeepsItsStateBetweenRuns) {
  tflite::ModelWriter w;
  const int y = w.Apply("UNIDIRECTIONAL_SEQUENCE_RNN",
                        {w.Input({2, -1, 3}), w.RandomFloats({5, 3}), w.RandomFloats({5, 5}),
                         w.RandomFloats({5}), w.Add({.shape = {2, 5}, .is_variable = true})},
                        fb::CreateSequenceRNNOptions(w.buffer(), false, fb::Activation::TANH));
  const std::string file = w.Finish({y});
  const auto import = [&](int64_t steps) {
    return ImportTflite(file, {.input_shapes = {{"0", {2, steps, 3}}}}).value();
  };
  const Graph fixed = import(5);
  const Graph bounded = import(UpTo(12));
  const std::vector<Inputs> runs(2, {Waves({2, 5, 3})});
  Interpreter unrolled(fixed);
  Interpreter looped(bounded);
  for (const Inputs& x : runs) {
    ExpectClose(looped.Run(x).value()[0], unrolled.Run(x).value()[0], 1e-6F);
  }
  ExpectAlike(bounded, runs);
}

// A WHILE over (i, rows, state, x) as TensorFlow's converter writes a Keras layer.
std::string KerasLayer(int32_t steps, bool updates_in_place) {
  using Type = fb::TensorType;
  tflite::ModelWriter w;
  const auto typed = [&](int tensor, Type type) {
    w.tensor(tensor).type = type;
    return tensor;
  };
  const auto inputs = [&] {
    return std::array{w.Input({}, Type::INT32), w.Input({}), w.Input({}), w.Input({})};
  };
  const auto followed_by = [&](int index, int32_t rest) {
    const int first = typed(w.Apply("RESHAPE", {index, w.Vector({1})}), Type::INT32);
    return typed(w.Apply("CONCATENATION", {first, w.Vector({rest, rest})}), Type::INT32);
  };
  const int condition =
      w.EndSubgraph({typed(w.Apply("LESS", {inputs()[0], w.Int32s({}, {steps})}), Type::BOOL)});

  const auto [i, rows, state, x] = inputs();
  const int next = typed(w.Apply("ADD", {i, w.Int32s({}, {1})}), Type::INT32);
  const int driven =
      w.Apply("FULLY_CONNECTED", {w.Apply("GATHER", {x, i}), w.RandomFloats({5, 3})});
  const int fed_back = w.Apply("FULLY_CONNECTED", {state, w.RandomFloats({5, 5})});
  const int output = w.Apply("TANH", {w.Apply("ADD", {driven, fed_back})});
  const int row = w.Apply("RESHAPE", {output, w.Vector({1, 2, 5})});
  const int updated =
      updates_in_place
          ? w.Apply("DYNAMIC_UPDATE_SLICE", {rows, row, followed_by(i, 0)})
          : w.Apply("CONCATENATION",
                    {w.Apply("SLICE", {rows, w.Vector({0, 0, 0}), followed_by(i, -1)}), row,
                     w.Apply("SLICE", {rows, followed_by(next, 0), w.Vector({-1, -1, -1})})});
  const int body = w.EndSubgraph({next, updated, output, x});

  const std::vector results = {w.Add({.type = Type::INT32}), w.Add({}), w.Add({}), w.Add({})};
  w.AddOperator("WHILE",
                {w.Int32s({}, {0}), w.RandomFloats({steps, 2, 5}), w.RandomFloats({2, 5}),
                 w.Input({steps, 2, 3})},
                results, fb::CreateWhileOptions(w.buffer(), condition, body));
  return w.Finish({results[1], results[0]});
}

TEST(KerasLoops, CarryNeitherTheirResultsNorTheProductOfTheirInput) {
  for (const bool updates_in_place : {false, true}) {
    const std::string file = KerasLayer(100, updates_in_place);
    ASSERT_OK_AND_ASSIGN(const Graph graph, Simplify(ImportTflite(file, {}).value()));
    const LoopNest nest(graph);
    int products = 0;
    for (NodeId id = {0}; id.index < graph.size(); ++id.index) {
      if (graph[id].Is<op::Carried>()) {
        EXPECT_LE(ElementCount(graph[id].shape), 10);
      }
      if (graph[id].Is<op::MatMul>()) products += static_cast<int>(nest.Repeats(id));
    }
    EXPECT_EQ(products, 101);
    EXPECT_LT(graph.size(), 200);

    const std::string unrolled = KerasLayer(7, updates_in_place);
    const Tensor first = Interpreter(ImportTflite(unrolled, {}).value())
                             .Run(std::vector{Waves({7, 2, 3})})
                             .value()[0];
    Tensor all = Interpreter(graph).Run(std::vector{Waves({100, 2, 3})}).value()[0];
    all.shape = first.shape;
    all.bytes.resize(first.bytes.size());
    ExpectClose(all, first, 1e-5F);
  }
}

TEST_P(LoopModels, AKerasLayer) {
  const std::string file = KerasLayer(11, /*updates_in_place=*/false);
  ExpectAlike(ImportTflite(file, {}).value(), {{Waves({11, 2, 3})}});
}

// The linker moves the arena's contents to make room for the states, the condition among them.
TEST_P(LoopModels, AWhileInTheSecondOfTwoSignatures) {
  tflite::ModelWriter w;
  const int condition = w.Apply("LESS", {w.Input({1}), w.Floats({1}, {100})});
  w.tensor(condition).type = fb::TensorType::BOOL;
  const int is_small = w.EndSubgraph({condition});
  const int doubling = w.EndSubgraph({w.Apply("MUL", {w.Input({1}), w.Floats({1}, {2})})});
  const auto options = fb::CreateWhileOptions(w.buffer(), is_small, doubling);
  w.AddSignature("grow", w.EndSubgraph({w.Apply("WHILE", {w.Input({1})}, options)}));
  w.AddSignature("step", 0);
  const int one = w.Floats({1, 1}, {1});
  const int y = w.Apply("RNN",
                        {w.Input({1, 1}), one, one, w.Floats({1}, {0}),
                         w.Add({.shape = {1, 1}, .is_variable = true})},
                        fb::CreateRNNOptions(w.buffer(), fb::Activation::NONE));
  ASSERT_OK_AND_ASSIGN(const std::string file, Compile(w.Finish({y}), device().info(), {}));
  ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file));
  ASSERT_OK_AND_ASSIGN(const auto model, device().Load(plan));
  ASSERT_OK_AND_ASSIGN(const auto grow, model->OpenEntryPoint("grow"));
  ASSERT_OK_AND_ASSIGN(const auto outputs, grow->Infer(Inputs{onnx::FloatTensor({1}, {3})}));
  EXPECT_EQ(outputs[0], onnx::FloatTensor({1}, {192}));
}

INSTANTIATE_TEST_SUITE_P(Each, LoopModels, testing::ValuesIn(kBackends),
                         [](const auto& test) { return Name(test.param); });

}  // namespace
}  // namespace kiln
