// NaN, infinities, and numbers at which the functions of drivers lose their digits.
#include "compiler/graph/interpreter.h"
#include "compiler/lowering/math.h"
#include "tests/known_faults/on_device.h"

namespace kiln {
namespace {

using enum ScalarOp;
using onnx::FloatTensor;
using onnx::TestModel;
using testing::ElementsAre;
using testing::IsNan;

// Of both signs. Denormals are left out, since GPUs may flush them.
std::vector<float> AwkwardFloats() {
  std::vector<float> values;
  for (const float size :
       {0.0F,     1e-12F,     3e-5F, 0.01F,      0.29F,      0.5F,      0.79F, 0.9999F, 1.0F,
        1.0001F,  1.5707964F, 2.0F,  2.5F,       3.1415927F, 15.0F,     80.0F, 355.0F,  2049.0F,
        65519.0F, 65520.0F,   1e6F,  1.2345e10F, 3e18F,      kInfinity, kNan}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

class Floats : public OnDevice {
 protected:
  void Keep(const std::string& name, NodeId value) {
    b.Output(name, DataType::kFloat32, Cast(b, value, ValueType::kFloat));
  }

  // Each element must be as near as a few roundings allow, or the same infinity or NaN.
  void ExpectInterpretersValues(const std::vector<Tensor>& inputs) {
    ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected, Interpreter(graph).Run(inputs));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> got, Run(graph, inputs));
    for (size_t output = 0; output < got.size(); ++output) {
      for (size_t i = 0; i < got[output].As<float>().size(); ++i) {
        const float x = got[output].As<float>()[i];
        const float y = expected[output].As<float>()[i];
        const bool is_near = std::isfinite(y) && std::abs(x - y) <= 2e-5 * std::abs(y) + 2e-38;
        EXPECT_TRUE(is_near || x == y || (std::isnan(x) && std::isnan(y)))
            << graph.outputs()[output].name << ": element " << i << " is " << x << ", not " << y;
      }
    }
  }

  GraphBuilder b;
  const std::vector<float> awkward = AwkwardFloats();
  const int64_t count = std::ssize(awkward);
};

TEST_P(Floats, FunctionsOfOne) {
  const NodeId x = b.Input("x", DataType::kFloat32, {count});
  for (const ScalarOp op :
       {kNeg,   kAbs,     kSign,  kFloor,       kCeil,  kRound, kSqrt,   kRsqrt, kExp,
        kExpm1, kLog,     kLog1p, kSin,         kCos,   kTan,   kAsin,   kAcos,  kAtan,
        kTanh,  kSigmoid, kErf,   kRoundToHalf, kIsNan, kToInt, kToBool, kToLong}) {
    Keep(Name(op), Unary(b, op, x));
  }
  ExpectInterpretersValues({FloatTensor({count}, awkward)});
}

TEST_P(Floats, FunctionsOfTwo) {
  const NodeId x = b.Input("x", DataType::kFloat32, {count, 1});
  const NodeId y = b.Input("y", DataType::kFloat32, {count});
  for (const ScalarOp op :
       {kAdd, kSub, kMul, kDiv, kRem, kMin, kMax, kPow, kAtan2, kLess, kLessEqual, kEqual}) {
    Keep(Name(op), Binary(b, op, x, y));
  }
  ExpectInterpretersValues({FloatTensor({count, 1}, awkward), FloatTensor({count}, awkward)});
}

TEST_P(Floats, WhatOnlyFiniteNumbersWouldSimplify) {
  const NodeId x = b.Input("x", DataType::kFloat32, {count});
  Keep("x - x", Sub(b, x, x));
  Keep("x + -x", Add(b, x, Neg(b, x)));
  Keep("x * 0", Mul(b, x, 0));
  Keep("0 / x", Div(b, 0, x));
  Keep("x / x", Div(b, x, x));
  Keep("x == x", Equal(b, x, x));
  Keep("x <= x", LessEqual(b, x, x));
  Keep("!(x < 1)", Not(b, Less(b, x, 1)));
  Keep("x < 0 ? 0 : x", Select(b, Less(b, x, 0), 0, x));
  Keep("x * (x < 9)", Mul(b, x, Cast(b, Less(b, x, 9), ValueType::kFloat)));
  Keep("x * (x < 9 ? 1 : 0)", Mul(b, x, Select(b, Less(b, x, 9), 1, 0)));
  Keep("x + 1.5 * 2^23 - 1.5 * 2^23", Sub(b, Add(b, x, 0x1.8p23), 0x1.8p23));
  Keep("sqrt(x)^2", Square(b, Sqrt(b, x)));
  Keep("exp(log(x))", Exp(b, Log(b, x)));
  Keep("relu", Relu(b, x));
  Keep("clamp", Clamp(b, x, 0, 1));
  Keep("softplus", Softplus(b, x));
  Keep("elu", Elu(b, x));
  ExpectInterpretersValues({FloatTensor({count}, awkward)});
}

TEST_P(Floats, NanWinsEveryExtremeWhereverItLies) {
  constexpr int64_t kSide = 37;
  const NodeId x = b.Input("x", DataType::kFloat32, {kSide, kSide});
  for (const int64_t axis : {0, 1}) {
    Keep("max", b.Reduce(kMax, x, {axis}));
    Keep("min", b.Reduce(kMin, x, {axis}));
  }
  Keep("pool", b.Pool(kMax, b.Reshape(x, {kSide, kSide, 1}), {.size = {kSide}}));
  Keep("argmax", ArgMax(b, x, 1));
  std::vector<float> values(kSide * kSide, 1);
  for (int64_t i = 0; i < kSide; ++i) values[i * kSide + i] = kNan;
  ASSERT_OK_AND_ASSIGN(const auto got,
                       Run(std::move(b).Finish(), {FloatTensor({kSide, kSide}, values)}));
  for (size_t i = 0; i + 1 < got.size(); ++i) EXPECT_THAT(ElementsOf<float>(got[i]), Each(IsNan()));
  for (int64_t i = 0; i < kSide; ++i) EXPECT_EQ(got.back().As<float>()[i], i);
}

TEST_P(Floats, ValuesOfOnnxOperators) {
  TestModel model;
  model.Input("x", {6}).Input("z", {4}).Int64s("k", {1}, {3}).Floats("zero", {}, {0});
  model.Node("TopK", {"x", "k"}, {"top", "places"}).Node("Relu", {"x"}, {"relu"});
  model.Node("Softplus", {"z"}, {"softplus"}).Node("Sin", {"z"}, {"sin"});
  model.Node("Cast", {"z"}, {"half"}, {{"to", 10}})
      .Node("Cast", {"half"}, {"rounded"}, {{"to", 1}});
  ASSERT_OK_AND_ASSIGN(
      const auto got,
      Run(model.Import({.outputs = {"top", "places", "relu", "softplus", "sin", "rounded"}}),
          {FloatTensor({6}, {1, 9, 3, kNan, 5, 7}), FloatTensor({4}, {-15, 2049, 1e6, 1e-7})}));
  EXPECT_THAT(ElementsOf<float>(got[0]), ElementsAre(IsNan(), 9, 7));
  EXPECT_THAT(ElementsOf<int64_t>(got[1]), ElementsAre(3, 1, 5));
  EXPECT_THAT(ElementsOf<float>(got[2]), ElementsAre(1, 9, 3, IsNan(), 5, 7));
  EXPECT_NEAR(got[3].As<float>()[0], 3.0590227e-7, 1e-12);
  EXPECT_NEAR(got[4].As<float>()[2], -0.34999350, 1e-6);
  EXPECT_THAT(ElementsOf<float>(got[5]), ElementsAre(-15, 2048, kInfinity, 0x1p-23F));
}

KILN_ON_EACH_BACKEND(Floats);

}  // namespace
}  // namespace kiln
