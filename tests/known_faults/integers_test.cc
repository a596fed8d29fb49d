// Integers past 24 and 32 bits, and inputs on which a run must fail.
#include <random>

#include "compiler/graph/interpreter.h"
#include "compiler/import/import.h"
#include "compiler/import/tflite/model_writer.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/random.h"
#include "tests/known_faults/on_device.h"

namespace kiln {
namespace {

using enum ScalarOp;
using onnx::Int64Tensor;
using onnx::kInt64Element;
using onnx::TestModel;
using testing::ElementsAre;

constexpr int kUint8Element = 2;
constexpr int kUint32Element = 12;
constexpr int kUint64Element = 13;
constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr int64_t kMost = std::numeric_limits<int64_t>::max();

class Integers : public OnDevice {};

TEST_P(Integers, HashOfTokensHas64Bits) {
  TestModel onnx;
  onnx.Input("x", {3}, kInt64Element).Int64s("a", {}, {1000003}).Int64s("m", {}, {10007});
  onnx.Node("Mul", {"x", "a"}, {"product"}).Node("Mod", {"product", "m"}, {"y"});
  ASSERT_OK_AND_ASSIGN(const auto model, Load(onnx.Import({.outputs = {"y", "product"}})));
  // Small inputs follow large ones, whose high words must not stay.
  for (const int64_t large : {int64_t{5}, int64_t{1} << 40, int64_t{7}}) {
    ASSERT_OK_AND_ASSIGN(const auto got, model->Infer({{Int64Tensor({3}, {3000, -3000, large})}}));
    EXPECT_THAT(ElementsOf<int64_t>(got[0]), ElementsAre(463, 9544, large * 1000003 % 10007));
    EXPECT_THAT(ElementsOf<int64_t>(got[1]), ElementsAre(3000009000, -3000009000, large * 1000003));
  }
}

TEST_P(Integers, RandomNumbersAreTheInterpretersInEveryRun) {
  GraphBuilder b;
  b.Output("y", DataType::kFloat32, RandomUniform(b, {5, 7}, /*seed=*/3));
  ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
  ASSERT_OK_AND_ASSIGN(const auto model, Load(graph));
  Interpreter interpreter(graph);
  for (int run = 0; run < 3; ++run) {
    ASSERT_OK_AND_ASSIGN(const auto expected, interpreter.Run({}));
    ASSERT_OK_AND_ASSIGN(const auto got, model->Infer({}));
    EXPECT_EQ(got, expected);
  }
}

TEST_P(Integers, LongsAgreeWithTheInterpreter) {
  Ints values = {0,
                 1,
                 -1,
                 kLeast,
                 kMost,
                 int64_t{1} << 31,
                 int64_t{1} << 32,
                 -(int64_t{1} << 32),
                 (1 << 24) + 1,
                 (1 << 24) + 3,
                 (int64_t{1} << 60) + (int64_t{1} << 36) + 1};
  std::mt19937_64 random(1);
  for (int shift = 0; shift < 63; shift += 2)
    values.push_back(static_cast<int64_t>(random()) >> shift);
  const int64_t count = std::ssize(values);
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kInt64, {count, 1});
  const NodeId y = b.Input("y", DataType::kInt64, {count});
  for (const ScalarOp op : {kSub, kMul, kDiv, kMax, kShiftRight}) {
    b.Output(Name(op), DataType::kInt64, Binary(b, op, x, y));
  }
  b.Output("sums", DataType::kInt64, b.Scan(kAdd, y, 0));
  b.Output("floats", DataType::kFloat32, Cast(b, y, ValueType::kFloat));
  ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
  const std::vector inputs = {Int64Tensor({count, 1}, values), Int64Tensor({count}, values)};
  ASSERT_OK_AND_ASSIGN(const auto expected, Interpreter(graph).Run(inputs));
  ASSERT_OK_AND_ASSIGN(const auto got, Run(graph, inputs));
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_TRUE(got[i] == expected[i]) << graph.outputs()[i].name;
}

TEST_P(Integers, PowersOfLongs) {
  TestModel onnx;
  onnx.Input("x", {3}, kInt64Element).Input("n", {3}, kInt64Element).Node("Pow", {"x", "n"}, {"y"});
  ASSERT_OK_AND_ASSIGN(
      const auto got,
      Run(onnx.Import(), {Int64Tensor({3}, {kMost, -123457, 77777}), Int64Tensor({3}, {0, 1, 2})}));
  EXPECT_THAT(ElementsOf<int64_t>(got[0]), ElementsAre(1, -123457, 6049261729));
}

TEST_P(Integers, UnsignedOnesWrapAtTheirOwnWidthOrFailByName) {
  const auto squares_less_one = [&](int element) {
    TestModel onnx(18);
    onnx.Input("x", {2}, element).Input("one", {2}, element).Node("Mul", {"x", "x"}, {"square"});
    onnx.Node("Sub", {"square", "one"}, {"less"}).Node("Max", {"less", "one"}, {"y"});
    return Load(onnx.Import());
  };
  ASSERT_OK_AND_ASSIGN(const auto narrow, squares_less_one(kUint32Element));
  const auto words = [](std::vector<uint32_t> x) { return VectorOf(DataType::kUint32, x); };
  ASSERT_OK_AND_ASSIGN(auto got, narrow->Infer({{words({0, 4000000000}), words({1, 1})}}));
  EXPECT_THAT(ElementsOf<uint32_t>(got[0]), ElementsAre(4294967295, 4000000000U * 4000000000U - 1));

  ASSERT_OK_AND_ASSIGN(const auto wide, squares_less_one(kUint64Element));
  const auto longs = [](std::vector<uint64_t> x) { return VectorOf(DataType::kUint64, x); };
  ASSERT_OK_AND_ASSIGN(got, wide->Infer({{longs({2, 3000000000}), longs({1, 1})}}));
  EXPECT_THAT(ElementsOf<uint64_t>(got[0]), ElementsAre(3, 8999999999999999999));
  EXPECT_ERROR(wide->Infer({{longs({0, 2}), longs({1, 1})}}), "Sub 1 (less): the dtype uint64");
}

TEST_P(Integers, ProductsAreExactPast24Bits) {
  constexpr int64_t kDepth = 3001;
  std::mt19937 random(1);
  std::vector<uint8_t> x(kDepth);
  std::vector<uint8_t> w(kDepth);
  int32_t sum = 0;
  for (int64_t i = 0; i < kDepth; ++i) {
    x[i] = 255 - random() % 16;
    w[i] = 255 - random() % 16;
    sum += (x[i] - 250) * w[i];
  }
  for (const uint8_t zero_point : {250, 0}) {
    const Tensor zero = {DataType::kUint8, {}, {zero_point}};
    for (const auto& [op, left, right] :
         {std::tuple("MatMulInteger", Shape{1, kDepth}, Shape{kDepth, 1}),
          std::tuple("ConvInteger", Shape{1, kDepth, 1}, Shape{1, kDepth, 1})}) {
      TestModel onnx;
      onnx.Input("x", left, kUint8Element).Input("w", right, kUint8Element);
      onnx.Input("zero", {}, kUint8Element).Node(op, {"x", "w", "zero"}, {"y"});
      ASSERT_OK_AND_ASSIGN(
          const auto got,
          Run(onnx.Import(), {{DataType::kUint8, left, x}, {DataType::kUint8, right, w}, zero}));
      EXPECT_THAT(ElementsOf<int32_t>(got[0]), ElementsAre(sum)) << op;
    }
    for (const uint8_t weight : w) sum += 250 * weight;
  }
}

TEST_P(Integers, FixedPointRoundsTiesAndTakesExtremes) {
  constexpr int32_t kTop = std::numeric_limits<int32_t>::max();
  constexpr int32_t kHalf = 1 << 30;
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kInt32, {8});
  for (const ScalarOp op : {kRoundedProduct, kRoundedShift}) {
    b.Output(Name(op), DataType::kInt32,
             Binary(b, op, x, b.Input(Name(op), DataType::kInt32, {8})));
  }
  const auto ints = [](const std::vector<int32_t>& v) { return VectorOf(DataType::kInt32, v); };
  ASSERT_OK_AND_ASSIGN(
      const auto got,
      Run(std::move(b).Finish(), {ints({3, -3, -5, -6, kTop, kTop, -kTop - 1, -kTop - 1}),
                                  ints({kHalf, kHalf, -kHalf, 1, kTop, 1, kTop, -kTop - 1}),
                                  ints({1, 1, 2, 2, 31, 33, 0, 31})}));
  EXPECT_THAT(ElementsOf<int32_t>(got[0]), ElementsAre(2, -1, 3, 0, kTop - 1, 1, -kTop, -kTop - 1));
  EXPECT_THAT(ElementsOf<int32_t>(got[1]), ElementsAre(2, -2, -1, -2, 1, kHalf, -kTop - 1, -1));
}

// A classifier of bytes, whose weights have that type too. Its input is floats or bytes.
std::string QuantizedClassifier(tflite::fb::TensorType type, bool takes_floats) {
  namespace fb = tflite::fb;
  tflite::ModelWriter w;
  std::mt19937 random(1);
  const auto coded = [&](int tensor, float scale, int zero) {
    w.tensor(tensor).type = type;
    w.tensor(tensor).scales = {scale};
    w.tensor(tensor).zero_points = {type == fb::TensorType::INT8 ? zero - 128 : zero};
    return tensor;
  };
  const auto weights = [&](const Shape& shape) {
    std::vector<uint8_t> bytes(ElementCount(shape));
    for (uint8_t& byte : bytes) byte = random();
    return coded(w.Constant(type, shape, bytes), 0.003F, type == fb::TensorType::INT8 ? 128 : 123);
  };
  int x = w.Input({2, 9, 9, 3});
  x = coded(takes_floats ? w.Apply("QUANTIZE", {x}) : x, 1 / 127.5F, 127);
  const auto same = fb::Padding::SAME;
  x = w.Apply("CONV_2D", {x, weights({16, 3, 3, 3})},
              fb::CreateConv2DOptions(w.buffer(), same, 1, 1));
  x = coded(w.Apply("HARD_SWISH", {coded(x, 0.02F, 120)}), 0.01F, 40);
  const int filtered = w.Apply("DEPTHWISE_CONV_2D", {x, weights({1, 3, 3, 16})},
                               fb::CreateDepthwiseConv2DOptions(w.buffer(), same, 1, 1, 1));
  x = coded(w.Apply("ADD", {x, coded(filtered, 0.01F, 130)}), 0.015F, 90);
  x = w.Apply("MAX_POOL_2D", {x}, fb::CreatePool2DOptions(w.buffer(), same, 2, 2, 3, 3));
  x = coded(w.Apply("MEAN", {coded(x, 0.015F, 90), w.Vector({1})}), 0.012F, 50);
  const int logits = coded(w.Apply("FULLY_CONNECTED", {x, weights({11, 16})}), 0.02F, 128);
  const int odds = w.Apply("SOFTMAX", {logits}, fb::CreateSoftmaxOptions(w.buffer(), 1));
  return w.Finish({logits, coded(odds, 0x1p-8F, 0)});
}

TEST_P(Integers, QuantizedModelsAreExactAtEitherPrecision) {
  using Type = tflite::fb::TensorType;
  for (const auto& [type, takes_floats, precision] :
       {std::tuple(Type::INT8, false, Precision::kF32),
        std::tuple(Type::UINT8, true, Precision::kF16)}) {
    ASSERT_OK_AND_ASSIGN(const Graph graph,
                         ImportModel(QuantizedClassifier(type, takes_floats), {}));
    Tensor pixels = Tensor::Zeros(graph.inputs()[0].type, {2, 9, 9, 3});
    for (int i = 0; i < ElementCount(pixels.shape); ++i) {
      const auto byte = static_cast<uint8_t>(i * i / 7);
      if (takes_floats) {
        // Each lies on a tie.
        pixels.As<float>()[i] = static_cast<float>(byte) / 127.5F - 1;
      } else {
        pixels.bytes[i] = byte;
      }
    }
    ASSERT_OK_AND_ASSIGN(const auto expected, Interpreter(graph).Run({{pixels}}));
    ASSERT_OK_AND_ASSIGN(const auto got, Run(graph, {pixels}, {precision}));
    for (size_t i = 0; i < got.size(); ++i) EXPECT_EQ(got[i].bytes, expected[i].bytes);
  }
}

TEST_P(Integers, BadIndexOrDivisorFailsTheRunByName) {
  TestModel onnx;
  onnx.Input("i", {2}, kInt64Element).Input("d", {}, kInt64Element).Floats("table", {3}, {1, 2, 3});
  onnx.Node("Div", {"i", "d"}, {"index"}).Node("Gather", {"table", "index"}, {"y"});
  ASSERT_OK_AND_ASSIGN(const auto model, Load(onnx.Import()));
  const auto run = [&](int64_t index, int64_t divisor) {
    return model->Infer({{Int64Tensor({2}, {0, index}), Int64Tensor({}, {divisor})}});
  };
  for (const int64_t index : {int64_t{3}, int64_t{-4}, int64_t{1} << 32}) {
    EXPECT_EQ(run(index, 1).status(),
              absl::OutOfRangeError("Gather 1 (y): an index is outside the range from -3 to 2"));
  }
  EXPECT_ERROR(run(1, 0), "Div 0 (index): an integer is divided by zero");
  EXPECT_ERROR(model->GetOutput(0), "divided by zero");
  // A failure is not lost behind a later run.
  ASSERT_OK(model->Start());
  EXPECT_ERROR(model->Start(), "divided by zero");
  ASSERT_OK_AND_ASSIGN(const auto got, run(-3, 1));
  EXPECT_THAT(ElementsOf<float>(got[0]), ElementsAre(1, 1));
}

TEST_P(Integers, TfliteTakesNoNegativeIndex) {
  tflite::ModelWriter w;
  const int index = w.Input({1}, tflite::fb::TensorType::INT32);
  const int row = w.Apply("GATHER", {w.RandomFloats({4, 2}), index});
  ASSERT_OK_AND_ASSIGN(const auto model, Load(ImportModel(w.Finish({row}), {})));
  EXPECT_OK(model->Infer({{VectorOf<int32_t>(DataType::kInt32, {3})}}));
  EXPECT_ERROR(model->Infer({{VectorOf<int32_t>(DataType::kInt32, {-1})}}), "GATHER node 0");
}

TEST_P(Integers, BranchThatIsNotTakenCannotFail) {
  const auto branch = [](const std::string& op) {
    onnx::GraphProto graph;
    *graph.add_node() = onnx::MakeNode(op, {"x", "d"}, {op});
    graph.add_output()->set_name(op);
    return graph;
  };
  TestModel onnx;
  onnx.Input("x", {}, kInt64Element)
      .Input("d", {}, kInt64Element)
      .Input("c", {}, onnx::kBoolElement);
  onnx.Node("If", {"c"}, {"y"}, {{"then_branch", branch("Div")}, {"else_branch", branch("Add")}});
  ASSERT_OK_AND_ASSIGN(const auto model, Load(onnx.Import()));
  std::vector inputs = {Int64Tensor({}, {6}), Int64Tensor({}, {0}),
                        Tensor{DataType::kBool, {}, {0}}};
  EXPECT_OK(model->Infer(inputs));
  inputs[2].bytes = {1};
  EXPECT_ERROR(model->Infer(inputs), "divided by zero");
}

TEST_P(Integers, FailedRunKeepsTheStateAndChecksEveryElement) {
  constexpr int64_t kCount = 40001;
  GraphBuilder b;
  const NodeId indices = b.Input("i", DataType::kInt32, {kCount});
  const NodeId picked = Gather(b, b.Floats({1, 2}, {2}), indices, 0, Indices::kFromStart);
  const NodeId state = b.State(ValueType::kFloat, {1});
  const NodeId total = Add(b, state, Sum(b, picked, {0}));
  b.UpdateState(state, total);
  b.Output("total", DataType::kFloat32, total);
  ASSERT_OK_AND_ASSIGN(const auto model, Load(std::move(b).Finish()));
  std::vector inputs = {Tensor::Zeros(DataType::kInt32, {kCount})};
  EXPECT_OK(model->Infer(inputs));
  inputs[0].As<int32_t>().back() = 2;
  EXPECT_ERROR(model->Infer(inputs), "an index is outside");
  inputs[0].As<int32_t>().back() = 0;
  ASSERT_OK_AND_ASSIGN(const auto got, model->Infer(inputs));
  EXPECT_THAT(ElementsOf<float>(got[0]), ElementsAre(2 * kCount));
}

TEST_P(Integers, AQuantizedOutputAsFloatsIsItsRealValues) {
  tflite::ModelWriter w;
  const int y = w.Apply("QUANTIZE", {w.Input({3})});
  w.tensor(y).type = tflite::fb::TensorType::INT8;
  w.tensor(y).scales = {0.5};
  w.tensor(y).zero_points = {-3};
  const Graph graph = ImportModel(w.Finish({y}), {}).value();
  const std::vector inputs = {VectorOf<float>(DataType::kFloat32, {-1, 0, 2.6})};
  const auto as = [](IoFormat format) {
    return InferenceOptions{.output_formats = {{"0", format}}};
  };

  ASSERT_OK_AND_ASSIGN(auto model, Load(graph));
  EXPECT_EQ(model->outputs()[0].meaning, (TensorMeaning{.scale = 0.5, .zero_point = -3}));
  ASSERT_OK_AND_ASSIGN(model, Load(graph, as({.type = DataType::kFloat32})));
  EXPECT_EQ(model->outputs()[0].meaning.scale, 0);
  EXPECT_THAT(ElementsOf<float>(model->Infer(inputs).value()[0]), ElementsAre(-1, 0, 2.5));
  const auto stored = Run(graph, inputs, as({.type = DataType::kFloat32, .scale = {1}}));
  EXPECT_THAT(ElementsOf<float>(stored.value()[0]), ElementsAre(-5, -3, 2));
}

KILN_ON_EACH_BACKEND(Integers);

}  // namespace
}  // namespace kiln
