// The elementwise, reducing, dense and recurrent operators.

#include <cmath>
#include <functional>

#include "compiler/import/tflite/testing.h"

namespace kiln::tflite {
namespace {

using fb::Activation;
using fb::Padding;

float Logistic(float x) { return 1 / (1 + std::exp(-x)); }

using ElementwiseTest = ImportedModelTest;

TEST_F(ElementwiseTest, UnaryOperators) {
  const int x = Input({3}, {-1.5, 0.25, 7});
  const auto expect = [&](const char* name, const std::function<float(float)>& f) {
    Expect(w.Apply(name, {x}), {3}, {f(-1.5), f(0.25), f(7)});
  };
  expect("ABS", [](float v) { return std::abs(v); });
  expect("CEIL", [](float v) { return std::ceil(v); });
  expect("COS", [](float v) { return std::cos(v); });
  expect("ELU", [](float v) { return v < 0 ? std::expm1(v) : v; });
  expect("EXP", [](float v) { return std::exp(v); });
  expect("FLOOR", [](float v) { return std::floor(v); });
  expect("GELU", [](float v) { return v * std::erfc(-v / std::sqrt(2.0F)) / 2; });
  expect("HARD_SWISH", [](float v) { return v * std::clamp(v + 3, 0.0F, 6.0F) / 6; });
  expect("LOGISTIC", Logistic);
  expect("NEG", std::negate());
  expect("RELU", [](float v) { return std::max(v, 0.0F); });
  expect("RELU6", [](float v) { return std::clamp(v, 0.0F, 6.0F); });
  expect("RELU_0_TO_1", [](float v) { return std::clamp(v, 0.0F, 1.0F); });
  expect("RELU_N1_TO_1", [](float v) { return std::clamp(v, -1.0F, 1.0F); });
  expect("ROUND", [](float v) { return std::nearbyint(v); });
  expect("SIGN", [](float v) { return std::copysign(1.0F, v); });
  expect("SIN", [](float v) { return std::sin(v); });
  expect("SQUARE", [](float v) { return v * v; });
  expect("TANH", [](float v) { return std::tanh(v); });
  Expect(w.Apply("LEAKY_RELU", {x}, fb::CreateLeakyReluOptions(buffer, 2)), {3}, {-3, 0.25, 7});
  const int positive = Input({2}, {1, 4});
  Expect(w.Apply("SQRT", {positive}), {2}, {1, 2});
  Expect(w.Apply("RSQRT", {positive}), {2}, {1, 0.5});
  Expect(w.Apply("LOG", {positive}), {2}, {0, std::log(4.0F)});
  Check();
}

TEST_F(ElementwiseTest, BinaryOperatorsBroadcastBothOperands) {
  const int x = Input({2, 1}, {-7, 2});
  const int y = Input({2}, {2, -4});
  const auto expect = [&](const char* name, const Values& values, Type type = Type::FLOAT32) {
    Expect(Typed(w.Apply(name, {x, y}), type), {2, 2}, values);
  };
  expect("ADD", {-5, -11, 4, -2});
  expect("SUB", {-9, -3, 0, 6});
  expect("MUL", {-14, 28, 4, -8});
  expect("DIV", {-3.5, 1.75, 1, -0.5});
  expect("FLOOR_DIV", {-4, 1, 1, -1});
  expect("FLOOR_MOD", {1, -3, 0, -2});
  expect("MAXIMUM", {2, -4, 2, 2});
  expect("MINIMUM", {-7, -7, 2, -4});
  expect("POW", {49, 1.0F / 2401, 4, 0.0625});
  expect("PRELU", {-14, 28, 2, 2});
  expect("SQUARED_DIFFERENCE", {81, 9, 0, 36});
  expect("EQUAL", {0, 0, 1, 0}, Type::BOOL);
  expect("NOT_EQUAL", {1, 1, 0, 1}, Type::BOOL);
  expect("LESS", {1, 1, 0, 0}, Type::BOOL);
  expect("LESS_EQUAL", {1, 1, 1, 0}, Type::BOOL);
  expect("GREATER", {0, 0, 0, 1}, Type::BOOL);
  expect("GREATER_EQUAL", {0, 0, 1, 1}, Type::BOOL);
  Expect(w.Apply("ADD_N", {y, y, y}), {2}, {6, -12});
  Expect(w.Apply("MUL", {x, y}, fb::CreateMulOptions(buffer, Activation::RELU6)), {2, 2},
         {0, 6, 4, 0});
  Check();
}

TEST_F(ElementwiseTest, IntegerOperators) {
  const int x = Input({4}, {-7, -1, 3, 2}, Type::INT32);
  const int y = Input({4}, {2, 41, 0, 17}, Type::INT32);
  Expect(Typed(w.Apply("POW", {x, y}), Type::INT32), {4}, {49, -1, 1, 131072});
  Expect(Typed(w.Apply("RIGHT_SHIFT", {y, x}), Type::INT32), {4}, {2, 41, 0, 4});
  Expect(Typed(w.Apply("DIV", {y, x}), Type::INT32), {4}, {0, -41, 0, 8});
  Expect(Typed(w.Apply("BITWISE_XOR", {x, y}), Type::INT32), {4}, {-5, -42, 3, 19});
  Expect(Typed(w.Apply("CAST", {x}), Type::UINT8), {4}, {249, 255, 3, 2});
  Expect(Typed(w.Apply("CAST", {y}), Type::BOOL), {4}, {1, 1, 0, 1});
  Check();
}

TEST_F(ElementwiseTest, SelectPicksRowsAndSelectV2Broadcasts) {
  const int condition = Input({2}, {1, 0}, Type::BOOL);
  const int x = Counting({2, 2});
  const int zeros = w.Apply("ZEROS_LIKE", {x});
  Expect(w.Apply("SELECT", {condition, x, zeros}), {2, 2}, {1, 2, 0, 0});
  Expect(w.Apply("SELECT_V2", {condition, x, zeros}), {2, 2}, {1, 0, 3, 0});
  Check();
}

TEST_F(ElementwiseTest, FakeQuantMakesZeroAStep) {
  const int x = Input({4}, {-5, 0, 0.6, 5});
  Expect(w.Apply("FAKE_QUANT", {x}, fb::CreateFakeQuantOptions(buffer, -0.8, 2.2, 2)), {4},
         {-1, 0, 1, 2});
  Check();
}

using ReductionTest = ImportedModelTest;

TEST_F(ReductionTest, AxesMayRepeatOrBeNegativeOrMissing) {
  const int x = Counting({2, 3});
  Expect(w.Apply("SUM", {x, w.Vector({1, -1})}), {2}, {6, 15});
  Expect(w.Apply("SUM", {x, w.Vector({})}), {2, 3}, CountTo(6));
  Expect(w.Apply("MEAN", {x, w.Vector({0})}, fb::CreateReducerOptions(buffer, true)), {1, 3},
         {2.5, 3.5, 4.5});
  Expect(w.Apply("REDUCE_PROD", {x, w.Vector({0, 1})}), {}, {720});
  Expect(w.Apply("REDUCE_MAX", {x, w.Vector({1})}), {2}, {3, 6});
  Expect(w.Apply("REDUCE_MIN", {x, w.Vector({1})}), {2}, {1, 4});
  Expect(w.Apply("CUMSUM", {x, w.Vector({-1})}, fb::CreateCumsumOptions(buffer, true, true)),
         {2, 3}, {5, 3, 0, 11, 6, 0});
  const int flags = Input({3, 2}, {0, 0, 0, 1, 1, 1}, Type::BOOL);
  Expect(Typed(w.Apply("REDUCE_ANY", {flags, w.Vector({1})}), Type::BOOL), {3}, {0, 1, 1});
  Expect(Typed(w.Apply("REDUCE_ALL", {flags, w.Vector({1})}), Type::BOOL), {3}, {0, 0, 1});
  Check();
}

TEST_F(ReductionTest, ArgMaxTakesTheFirstOfEqualsInTheDeclaredType) {
  const int x = Input({1, 5}, {2, 9, 1, 9, 1});
  Expect(Typed(w.Apply("ARG_MAX", {x, w.Vector({1})}), Type::INT64), {1}, {1});
  Expect(Typed(w.Apply("ARG_MIN", {x, w.Vector({1})}), Type::INT32), {1}, {2});
  ASSERT_NO_FATAL_FAILURE(Check());
  EXPECT_EQ(results[0].type, DataType::kInt64);
}

TEST_F(ReductionTest, Normalizations) {
  const int x = Input({1, 1, 1, 3}, {3, 4, 0});
  const float total = std::exp(6.0F) + std::exp(8.0F) + 1;
  Expect(w.Apply("SOFTMAX", {x}, fb::CreateSoftmaxOptions(buffer, 2)), {1, 1, 1, 3},
         {std::exp(6.0F) / total, std::exp(8.0F) / total, 1 / total});
  const float log_total = std::log(std::exp(3.0F) + std::exp(4.0F) + 1);
  Expect(w.Apply("LOG_SOFTMAX", {x}), {1, 1, 1, 3}, {3 - log_total, 4 - log_total, -log_total});
  Expect(w.Apply("L2_NORMALIZATION", {x}), {1, 1, 1, 3}, {0.6, 0.8, 0});
  Expect(w.Apply("LOCAL_RESPONSE_NORMALIZATION", {x},
                 fb::CreateLocalResponseNormalizationOptions(buffer, 1, 50, 2, 0.5)),
         {1, 1, 1, 3}, {0.3, 0.4, 0});
  Check();
}

using DenseTest = ImportedModelTest;

TEST_F(DenseTest, SamePaddingPutsTheOddCellLast) {
  const int y =
      w.Apply("CONV_2D",
              {Counting({1, 2, 4, 1}), w.Floats({1, 1, 3, 1}, {100, 10, 1}), w.Floats({1}, {0.5})},
              fb::CreateConv2DOptions(buffer, Padding::SAME, 2, 1));
  Expect(y, {1, 2, 2, 1}, {123.5, 340.5, 567.5, 780.5});
  Check();
}

TEST_F(DenseTest, ConvolutionWithGroupsDilationAndRunTimeWeights) {
  const int x = Counting({1, 3, 1, 2});
  const int weights = Input({2, 2, 1, 1}, {10, 1, -10, -1});
  Expect(w.Apply("CONV_2D", {x, weights, -1},
                 fb::CreateConv2DOptions(buffer, Padding::VALID, 1, 1, Activation::NONE, 1, 2)),
         {1, 1, 1, 2}, {15, -26});
  Check();
}

TEST_F(DenseTest, DepthMultiplierKeepsAnInputsChannelsTogether) {
  const int y = w.Apply(
      "DEPTHWISE_CONV_2D", {Input({1, 1, 1, 2}, {1, 10}), w.Floats({1, 1, 1, 4}, {1, 2, 3, -4})},
      fb::CreateDepthwiseConv2DOptions(buffer, Padding::VALID, 1, 1, 2, Activation::RELU));
  Expect(y, {1, 1, 1, 4}, {1, 2, 30, 0});
  Check();
}

TEST_F(DenseTest, TransposedConvolutionsCropToTheWantedShape) {
  const int x = Input({1, 1, 2, 1}, {1, 10});
  const int weights = w.Floats({1, 1, 3, 1}, {1, 2, 3});
  const auto apply = [&](Padding padding, int width) {
    return w.Apply("TRANSPOSE_CONV", {w.Vector({1, 1, width, 1}), weights, x},
                   fb::CreateTransposeConvOptions(buffer, padding, 2, 1));
  };
  Expect(apply(Padding::VALID, 6), {1, 1, 6, 1}, {1, 2, 13, 20, 30, 0});
  Expect(apply(Padding::SAME, 4), {1, 1, 4, 1}, {1, 2, 13, 20});
  Expect(apply(Padding::SAME, 3), {1, 1, 3, 1}, {2, 13, 20});
  Expect(w.Apply("custom:Convolution2DTransposeBias", {x, weights, w.Floats({1}, {100})},
                 ModelWriter::Options::Custom({1, 2, 1})),
         {1, 1, 4, 1}, {101, 102, 113, 120});
  Check();
}

TEST_F(DenseTest, ATransposedConvolutionRefusesStridesThatGoBackwards) {
  const int y = w.Apply("custom:Convolution2DTransposeBias",
                        {w.Input({1, 1, 1000, 1}), w.Floats({1, 1, 1, 1}, {1}), w.Floats({1}, {0})},
                        ModelWriter::Options::Custom({1, -2147483646, 1}));
  EXPECT_ERROR(ImportStatus(y), "must be positive");
}

TEST_F(DenseTest, VolumeConvolutions) {
  const int x = Counting({1, 2, 1, 1, 1});
  const int weights = w.Floats({2, 1, 1, 1, 1}, {10, 1});
  const auto options = fb::CreateConv3DOptions(buffer, Padding::VALID, 1, 1, 1);
  Expect(w.Apply("CONV_3D", {x, weights}, options), {1, 1, 1, 1, 1}, {12});
  Expect(w.Apply("CONV_3D_TRANSPOSE", {w.Vector({1, 3, 1, 1, 1}), weights, x}, options),
         {1, 3, 1, 1, 1}, {10, 21, 2});
  Check();
}

TEST_F(DenseTest, MatrixProducts) {
  const int x = Counting({1, 2, 2});
  const int weights = w.Floats({1, 2}, {10, 1});
  Expect(w.Apply("FULLY_CONNECTED", {x, weights, w.Floats({1}, {100})}), {2, 1}, {112, 134});
  Expect(w.Apply("FULLY_CONNECTED", {x, weights},
                 fb::CreateFullyConnectedOptions(buffer, Activation::NONE, 0, true)),
         {1, 2, 1}, {12, 34});
  Expect(w.Apply("BATCH_MATMUL", {x, weights}, fb::CreateBatchMatMulOptions(buffer, true, true)),
         {1, 2, 1}, {13, 24});
  Check();
}

// An LSTM with one input and one cell, so that each weight is a number.
class LstmTest : public ImportedModelTest {
 protected:
  struct Gate {
    float input, recurrent, peephole, bias;
  };
  static constexpr Gate kGates[] = {
      {0.5, -0.3, 0.2, 0.1}, {-0.4, 0.6, -0.7, 1}, {0.9, 0.8, 0, -0.2}, {0.3, -0.5, 0.4, 0}};
  static constexpr float kProjection = 1.5;
  static constexpr float kCellClip = 0.6;

  std::vector<int32_t> Operands(int x, bool has_input_gate) {
    std::vector<int32_t> operands = {x};
    const auto add = [&](float Gate::*field, const Shape& shape, const std::vector<int>& gates) {
      for (const int gate : gates) {
        operands.push_back(gate == 0 && !has_input_gate ? -1
                                                        : w.Floats(shape, {kGates[gate].*field}));
      }
    };
    add(&Gate::input, {1, 1}, {0, 1, 2, 3});
    add(&Gate::recurrent, {1, 1}, {0, 1, 2, 3});
    add(&Gate::peephole, {1}, {0, 1, 3});
    add(&Gate::bias, {1}, {0, 1, 2, 3});
    operands.insert(operands.end(),
                    {w.Floats({1, 1}, {kProjection}), -1, Variable({1, 1}), Variable({1, 1})});
    return operands;
  }

  float Step(float x, bool has_input_gate) {
    const auto sum = [&](const Gate& gate) {
      return gate.input * x + gate.recurrent * output_ + gate.peephole * cell_ + gate.bias;
    };
    const float keep = Logistic(sum(kGates[1]));
    const float admit = has_input_gate ? Logistic(sum(kGates[0])) : 1 - keep;
    cell_ = std::clamp(keep * cell_ + admit * std::tanh(sum(kGates[2])), -kCellClip, kCellClip);
    output_ = kProjection * Logistic(sum(kGates[3])) * std::tanh(cell_);
    return output_;
  }

 private:
  float cell_ = 0;
  float output_ = 0;
};

TEST_F(LstmTest, ASequenceContinuesFromTheLastRun) {
  const int y =
      w.Apply("UNIDIRECTIONAL_SEQUENCE_LSTM", Operands(Input({1, 2, 1}, {2, -1}), true),
              fb::CreateUnidirectionalSequenceLSTMOptions(buffer, Activation::TANH, kCellClip));
  for (const float x : {2.0F, -1.0F}) Step(x, true);
  Expect(y, {1, 2, 1}, {Step(2, true), Step(-1, true)});
  Check(/*runs=*/2);
}

TEST_F(LstmTest, TheForgetGateStandsInForAMissingInputGate) {
  const int y = w.Apply("LSTM", Operands(Input({1, 1}, {0.7}), false),
                        fb::CreateLSTMOptions(buffer, Activation::TANH, kCellClip));
  Step(0.7, false);
  Expect(y, {1, 1}, {Step(0.7, false)});
  Check(/*runs=*/2);
}

TEST_F(LstmTest, TheBasicKernelOrdersItsGatesDifferently) {
  const std::vector<int32_t> outputs = {w.Add({}), w.Add({}), w.Add({}), w.Add({})};
  w.AddOperator(
      "LSTM",
      {Input({1, 1}, {1}), Input({1, 1}, {0.5}), w.Floats({4, 2}, {1, 0, 2, 0, 3, 0, 0, 8}),
       w.Floats({4}, {0, 0, 0, 0}), Input({1, 1}, {-2})},
      outputs, fb::CreateLSTMOptions(buffer, Activation::TANH, 0, 0, true));
  const float cell = Logistic(1) * std::tanh(2.0F) - 2 * Logistic(3);
  Expect(outputs[0], {1, 1}, {Logistic(4) * std::tanh(cell)});
  Expect(outputs[1], {1, 1}, {cell});
  Check();
}

using RnnTest = ImportedModelTest;

TEST_F(RnnTest, EachBatchKeepsItsOwnState) {
  const int y = w.Apply("UNIDIRECTIONAL_SEQUENCE_RNN",
                        {Counting({2, 2, 1}), w.Floats({1, 1}, {1}), w.Floats({1, 1}, {10}),
                         w.Floats({1}, {0}), Variable({2, 1})},
                        fb::CreateSequenceRNNOptions(buffer, /*time_major=*/true));
  Expect(y, {2, 2, 1}, {131, 242, 1313, 2424});
  Check(/*runs=*/2);
}

}  // namespace
}  // namespace kiln::tflite
