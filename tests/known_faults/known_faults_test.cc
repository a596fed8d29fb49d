// Small .tflite models of the kinds that GPU engines tend to get wrong, run on the devices at hand
// and compared with the interpreter.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <random>
#include <tuple>
#include <utility>

#include "compiler/compiler.h"
#include "compiler/graph/interpreter.h"
#include "compiler/import/import.h"
#include "compiler/import/tflite/model_writer.h"
#include "executor/device.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_matchers.h"

namespace kiln::tflite {
namespace {

using fb::Activation;
using fb::Padding;
using fb::TensorType;

// The largest difference, as a part of the largest expected magnitude. NaN if either has one.
double RelativeError(const Tensor& got, const Tensor& expected) {
  const Tensor got_values = Convert(got, DataType::kFloat64).value();
  const Tensor expected_values = Convert(expected, DataType::kFloat64).value();
  double error = 0;
  double magnitude = 1e-3;
  for (size_t i = 0; i < expected_values.As<double>().size(); ++i) {
    const double difference =
        std::abs(got_values.As<double>()[i] - expected_values.As<double>()[i]);
    if (std::isnan(difference)) return difference;
    error = std::max(error, difference);
    magnitude = std::max(magnitude, std::abs(expected_values.As<double>()[i]));
  }
  return error / magnitude;
}

class KnownFaults : public testing::TestWithParam<std::tuple<Backend, Precision>> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(device_, Device::Open({.backend = std::get<Backend>(GetParam())}));
  }

  // A layer with random weights and SAME padding.
  int Conv(int x, int64_t from, int64_t to, int64_t size, Activation activation,
           uint32_t seed = 0) {
    return w.Apply("CONV_2D",
                   {x, w.RandomFloats({to, size, size, from}, seed), w.RandomFloats({to})},
                   fb::CreateConv2DOptions(w.buffer(), Padding::SAME, 1, 1, activation));
  }
  int Depthwise(int x, int64_t channels, int64_t size) {
    return w.Apply("DEPTHWISE_CONV_2D",
                   {x, w.RandomFloats({1, size, size, channels}), w.RandomFloats({channels})},
                   fb::CreateDepthwiseConv2DOptions(w.buffer(), Padding::SAME, 1, 1));
  }

  // Finishes the model and runs it twice on memory full of NaN, with other inputs each time. Then
  // resets its state and does so again.
  void Check(const std::vector<int32_t>& outputs, const ImportOptions& options = {}) {
    const std::string file = std::exchange(w, {}).Finish(outputs);
    ASSERT_OK_AND_ASSIGN(const Graph graph, ImportModel(file, options));
    ASSERT_OK_AND_ASSIGN(const std::string plan_file,
                         Compile(file, Target(), {options, {precision()}}));
    ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(plan_file));
    ASSERT_OK_AND_ASSIGN(const std::unique_ptr<Model> model, device_->Load(plan));
    ASSERT_OK(model->Poison());
    for (int round = 0; round < 2; ++round) {
      Interpreter interpreter(graph);
      for (int run = 0; run < 2; ++run) CheckRun(graph, interpreter, *model);
      ASSERT_OK(model->ResetState());
    }
  }

  ModelWriter w;
  // Inputs are drawn evenly from this range.
  double lowest_input = -1;
  double highest_input = 1;
  // Whether plans are for a GPU with the least limits allowed.
  bool minimum_limits = false;

 private:
  Precision precision() const { return std::get<Precision>(GetParam()); }

  GpuInfo Target() const {
    const GpuInfo& own = device_->info();
    if (!minimum_limits) return own;
    return {.backend = own.backend,
            .name = "minimum",
            .limits = {.loop_iterations = own.limits.loop_iterations}};
  }

  Tensor Draw(DataType type, const Shape& shape) {
    Tensor values = Tensor::Zeros(DataType::kFloat64, shape);
    for (double& value : values.As<double>()) {
      value = std::uniform_real_distribution(lowest_input, highest_input)(random_);
      if (!IsFloat(type)) value = std::floor(value);
    }
    return Convert(values, type).value();
  }

  void CheckRun(const Graph& graph, Interpreter& interpreter, Model& model) {
    std::vector<Tensor> inputs;
    for (const Port& port : graph.inputs())
      inputs.push_back(Draw(port.type, graph[port.node].shape));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected, interpreter.Run(inputs));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> got, model.Infer(inputs));
    ASSERT_EQ(got.size(), expected.size());
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_EQ(got[i].type, expected[i].type) << "output " << i;
      ASSERT_EQ(got[i].shape, expected[i].shape) << "output " << i;
      EXPECT_LE(RelativeError(got[i], expected[i]), precision() == Precision::kF32 ? 1e-4 : 2e-2)
          << "output " << i;
    }
  }

  std::unique_ptr<Device> device_;
  std::mt19937 random_{1};
};

// Engines that force tensors into [batch, height, width, channels] mix up their axes.

TEST_P(KnownFaults, ABatchPassesThroughATransposeIntoAConvolution) {
  const int x = w.Apply("TRANSPOSE", {w.Input({3, 2, 7, 6}), w.Vector({0, 2, 3, 1})});
  Check({Conv(x, 2, 5, 3, Activation::RELU)});
}

TEST_P(KnownFaults, EitherOperandBroadcastsWhateverItsRank) {
  const int image = w.Input({2, 3, 2, 5});
  Check({w.Apply("SUB", {w.Input({1, 1, 1, 5}), image}),
         w.Apply("SUB", {w.Input({3, 2, 1}), image})});
}

TEST_P(KnownFaults, PaddingARankThreeTensorKeepsItsAxes) {
  Check({w.Apply("PAD", {w.Input({2, 3, 3}), w.Int32s({3, 2}, {1, 0, 0, 2, 3, 1})})});
}

TEST_P(KnownFaults, Int64IndicesGatherFromRankFive) {
  lowest_input = 0;
  highest_input = 4;
  const int picked =
      w.Apply("GATHER", {w.Input({2, 4, 3, 2, 3}), w.Input({2, 3}, TensorType::INT64)},
              fb::CreateGatherOptions(w.buffer(), 1));
  Check({w.Apply("TRANSPOSE", {picked, w.Vector({5, 0, 2, 1, 4, 3})})});
}

TEST_P(KnownFaults, ADynamicBatchIsFlattenedRowByRow) {
  const int x = Conv(w.Input({-1, 3, 2, 1}), 1, 3, 1, Activation::TANH);
  const int rows = w.Apply("RESHAPE", {x, w.Vector({-1, 18})});
  Check({w.Apply("FULLY_CONNECTED", {rows, w.RandomFloats({5, 18})})},
        {.input_shapes = {{"0", {3, 3, 2, 1}}}});
}

// Fusion and memory planning lose track of a tensor's other uses.

TEST_P(KnownFaults, AnOutputAlsoFeedsLaterLayersOrIsAnInputOrIsGivenTwice) {
  const int x = w.Input({1, 4, 3, 2});
  const int middle = Conv(x, 2, 3, 1, Activation::NONE);
  const int sum = w.Apply("SUM", {w.Apply("RELU", {middle}), w.Vector({1})});
  Check({sum, middle, x, sum});
}

TEST_P(KnownFaults, OneTensorIsBothOperands) {
  const int x = w.Apply("TANH", {w.Input({2, 3, 3})});
  Check({w.Apply("CONCATENATION", {x, x}, fb::CreateConcatenationOptions(w.buffer(), 2)),
         w.Apply("BATCH_MATMUL", {x, x}), w.Apply("MUL", {x, x})});
}

TEST_P(KnownFaults, EqualGraphsKeepTheirOwnWeights) {
  for (const uint32_t seed : {1, 2})
    Check({Conv(w.Input({1, 3, 3, 2}), 2, 2, 1, Activation::NONE, seed)});
}

TEST_P(KnownFaults, StateIsCarriedOverAndReset) {
  std::vector<int32_t> operands = {w.Input({2, 2, 3})};
  for (const Shape& shape : {Shape{5, 3}, Shape{5, 5}}) {
    for (int gate = 0; gate < 4; ++gate) operands.push_back(w.RandomFloats(shape));
  }
  operands.insert(operands.end(), 3, -1);
  for (int gate = 0; gate < 4; ++gate) operands.push_back(w.RandomFloats({5}));
  operands.insert(operands.end(), 2, -1);
  for (int state = 0; state < 2; ++state)
    operands.push_back(w.Add({.shape = {2, 5}, .is_variable = true}));
  Check({w.Apply("UNIDIRECTIONAL_SEQUENCE_LSTM", operands,
                 fb::CreateUnidirectionalSequenceLSTMOptions(w.buffer(), Activation::TANH))});
}

// Cells that are not there take part: the lanes past the last channel, and the halo of an image.

TEST_P(KnownFaults, LanesPastTheLastChannelStayOutOfASoftmax) {
  const int x = w.Apply("LOGISTIC", {Conv(w.Input({1, 2, 3, 2}), 2, 7, 1, Activation::NONE)});
  Check({w.Apply("SOFTMAX", {x}, fb::CreateSoftmaxOptions(w.buffer(), 1))});
}

TEST_P(KnownFaults, TheHaloOfAnExpandedImageIsZeroAndNotItsBias) {
  const int x = w.Input({1, 9, 7, 6});
  const int wide = Depthwise(Conv(x, 6, 18, 1, Activation::RELU6), 18, 5);
  Check({w.Apply("ADD", {x, Conv(wide, 18, 6, 1, Activation::NONE)})});
}

TEST_P(KnownFaults, EachResizeModeHasItsOwnPositions) {
  const int x = w.Input({2, 3, 7, 3});
  const int size = w.Vector({8, 4});
  std::vector<int32_t> outputs;
  for (const auto& [aligned, centred] : {std::pair{false, false}, {true, false}, {false, true}}) {
    outputs.push_back(w.Apply("RESIZE_BILINEAR", {x, size},
                              fb::CreateResizeBilinearOptions(w.buffer(), aligned, centred)));
    outputs.push_back(
        w.Apply("RESIZE_NEAREST_NEIGHBOR", {x, size},
                fb::CreateResizeNearestNeighborOptions(w.buffer(), aligned, centred)));
  }
  Check(outputs);
}

// A kernel needs more than the device has.

TEST_P(KnownFaults, ManyPartsJoinWithFourBindings) {
  minimum_limits = true;
  std::vector<int32_t> parts(12);
  for (int32_t& part : parts) part = w.Add({});
  w.AddOperator("SPLIT", {w.Vector({3}), w.Input({1, 4, 3, 24})}, parts, {});
  for (int32_t& part : parts) part = Depthwise(part, 2, 3);
  Check({w.Apply("CONCATENATION", parts, fb::CreateConcatenationOptions(w.buffer(), 3))});
}

// Intermediate values leave the range of f16, although inputs and outputs are well inside it.

TEST_P(KnownFaults, ASumPassesTheLargestHalf) {
  lowest_input = 100;
  highest_input = 200;
  const int sum = w.Apply("SUM", {w.Input({1, 30, 31, 2}), w.Vector({1, 2})});
  Check({w.Apply("DIV", {sum, w.Floats({}, {930})})});
}

TEST_P(KnownFaults, TheSquaresOfALayerNormPassTheLargestHalf) {
  lowest_input = -900;
  highest_input = 900;
  const auto mean = [&](int x) {
    return w.Apply("MEAN", {x, w.Vector({-1})}, fb::CreateReducerOptions(w.buffer(), true));
  };
  const int x = w.Input({2, 3, 37});
  const int centred = w.Apply("SUB", {x, mean(x)});
  const int variance = mean(w.Apply("MUL", {centred, centred}));
  Check({w.Apply("MUL", {centred, w.Apply("RSQRT", {variance})})});
}

TEST_P(KnownFaults, QuotientsOfTheLowestFloatStayFinite) {
  const int lowest = w.Floats({}, {std::numeric_limits<float>::lowest()});
  lowest_input = 2;
  highest_input = 70;
  Check({w.Apply("DIV", {lowest, w.Input({1000})})});
}

std::string VariantName(const testing::TestParamInfo<KnownFaults::ParamType>& info) {
  return absl::StrCat(Name(std::get<Backend>(info.param)), "_",
                      Name(std::get<Precision>(info.param)));
}

INSTANTIATE_TEST_SUITE_P(, KnownFaults,
                         testing::Combine(testing::ValuesIn(kBackends),
                                          testing::Values(Precision::kF32, Precision::kF16)),
                         VariantName);

}  // namespace
}  // namespace kiln::tflite
