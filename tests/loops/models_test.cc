// Loops and recurrent layers as models have them.
#include "compiler/import/onnx/test_model.h"
#include "compiler/import/tflite/model_writer.h"
#include "compiler/import/tflite/tflite_importer.h"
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

TEST_P(LoopModels, AnRnnKeepsItsStateBetweenRuns) {
  tflite::ModelWriter w;
  const int y = w.Apply("UNIDIRECTIONAL_SEQUENCE_RNN",
                        {w.Input({2, 12, 3}), w.RandomFloats({5, 3}), w.RandomFloats({5, 5}),
                         w.RandomFloats({5}), w.Add({.shape = {2, 5}, .is_variable = true})},
                        fb::CreateSequenceRNNOptions(w.buffer(), false, fb::Activation::TANH));
  const std::string file = w.Finish({y});
  ExpectAlike(ImportTflite(file, {}).value(), std::vector<Inputs>(2, {Waves({2, 12, 3})}));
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

INSTANTIATE_TEST_SUITE_P(Each, LoopModels, testing::Values(Backend::kOpenCl, Backend::kOpenGl),
                         [](const auto& test) { return Name(test.param); });

}  // namespace
}  // namespace kiln
