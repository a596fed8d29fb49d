// ONNX Runtime's operators, against numbers or the standard operators that define them.
#include <cmath>

#include "compiler/graph/interpreter.h"
#include "compiler/import/onnx/testing.h"
#include "plan_format/plan/agreement.h"

namespace kiln::onnx {
namespace {

constexpr int kUint8Element = 2;
constexpr int kInt8Element = 3;

std::string Fused(const std::string& op) { return "com.microsoft." + op; }

TEST(FusedOperators, AConvolutionAddsItsFourthInputBeforeTheActivation) {
  TestModel model = TestModel().Floats("x", {1, 1, 3}, {-4, 0, 4}).Floats("w", {1, 1, 1}, {2});
  model.Floats("bias", {1}, {1}).Floats("z", {1, 1, 3}, {1, 2, 3});
  model.Node(Fused("FusedConv"), {"x", "w", "bias", "z"}, {"y"},
             {{"activation", "Clip"}, {"activation_params", std::vector<float>{-1, 6}}});
  ExpectValues(model, "y", {1, 1, 3}, {-1, 3, 6});
}

TEST(FusedOperators, ProductsTransposeScaleAndActivate) {
  TestModel model = TestModel().Floats("a", {2, 2}, {1, 2, 3, -4}).Noise("p", {4, 2, 3});
  model.Node(Fused("FusedGemm"), {"a", "a"}, {"gemm"},
             {{"transB", 1}, {"activation", "LeakyRelu"}, {"activation_alpha", 0.2F}});
  ExpectValues(model, "gemm", {2, 2}, {5, -1, -1, 25});
  model.Node(Fused("FusedMatMul"), {"a", "a"}, {"half"}, {{"transA", 1}, {"alpha", 0.5F}});
  ExpectValues(model, "half", {2, 2}, {5, -5, -5, 10});
  model.Node(Fused("FusedMatMul"), {"p", "p"}, {"batched"},
             {{"transBatchA", 1}, {"transBatchB", 1}, {"transB", 1}});
  model.Node("Einsum", {"p", "p"}, {"summed"}, {{"equation", "mbk,nbk->bmn"}});
  ExpectAlike(model, "batched", "summed");
}

TEST(FusedOperators, GelusTakeTheirBias) {
  TestModel model = TestModel().Floats("x", {2}, {-2, 0}).Floats("one", {1}, {1});
  model.Node(Fused("BiasGelu"), {"x", "one"}, {"exact"})
      .Node(Fused("QuickGelu"), {"one"}, {"quick"});
  model.Node(Fused("FastGelu"), {"x", "one"}, {"fast"});
  ExpectValues(model, "exact", {2}, {-0.158655F, 0.841345F});
  ExpectValues(model, "fast", {2}, {-0.158808F, 0.841192F});
  ExpectValues(model, "quick", {1}, {0.845796F});
}

TEST(FusedOperators, SkipNormalisationsAlsoGiveTheirSum) {
  TestModel model = TestModel().Floats("x", {1, 1, 2}, {0, 3}).Floats("bias", {2}, {1, 1});
  model.Floats("gamma", {2}, {2, 3}).Floats("beta", {2}, {10, 20});
  model.Node(Fused("SkipLayerNormalization"), {"x", "x", "gamma", "beta", "bias"},
             {"layer", "", "", "sum"});
  model.Node(Fused("SkipSimplifiedLayerNormalization"), {"x", "x", "gamma", "bias"}, {"rms"});
  ExpectValues(model, "sum", {1, 1, 2}, {1, 7});
  ExpectValues(model, "layer", {1, 1, 2}, {8, 23});
  ExpectValues(model, "rms", {1, 1, 2}, {0.4F, 4.2F});
}

TEST(FusedOperators, AnEmbeddingSumsThreeTablesAndCountsItsMask) {
  TestModel model = TestModel().Int64s("ids", {1, 2}, {1, 0}).Floats("ones", {2}, {1, 1});
  model.Floats("words", {2, 2}, {9, 0, 0, 9}).Floats("places", {3, 2}, {1, 1, 2, 2, 3, 3});
  model.Floats("segments", {2, 2}, {10, 10, 20, 20});
  model.Node(Fused("EmbedLayerNormalization"),
             {"ids", "ids", "words", "places", "segments", "ones", "ones", "ids"},
             {"y", "count", "sum"});
  ExpectValues(model, "sum", {1, 2, 2}, {21, 30, 21, 12});
  ExpectValues(model, "y", {1, 2, 2}, {0, 2, 2, 0});
  ExpectValues(model, "count", {1}, {1});
}

// The projections "q", "k" and "v" of "x" by "w" and "bias": 3 tokens in 2 heads of 2 features.
TestModel Projected() {
  TestModel model = TestModel(23).Noise("x", {1, 3, 4}).Noise("w", {4, 12}).Noise("bias", {12});
  model.Node("MatMul", {"x", "w"}, {"product"}).Node("Add", {"product", "bias"}, {"packed"});
  return model.Node("Split", {"packed"}, {"q", "k", "v"}, {{"axis", 2}, {"num_outputs", 3}});
}

TEST(FusedAttention, EveryFormOfMaskHidesTheSameKeys) {
  TestModel model = Projected().Raw("shown", {3}, kBoolElement, {1, 1, 0});
  model.Node("Attention", {"q", "k", "v", "shown"}, {"standard"},
             {{"q_num_heads", 2}, {"kv_num_heads", 2}});
  model.Int64s("ends", {1}, {2}).Int64s("bounds", {2}, {2, 0}).Int64s("flags", {1, 3}, {1, 1, 0});
  model.Int64s("pairs", {1, 3, 3}, {1, 1, 0, 1, 1, 0, 1, 1, 0});
  for (const std::string mask : {"ends", "bounds", "flags", "pairs"}) {
    model.Node(Fused("Attention"), {"x", "w", "bias", mask}, {"self " + mask}, {{"num_heads", 2}});
    model.Node(Fused("MultiHeadAttention"), {"q", "k", "v", "", mask}, {"multi " + mask},
               {{"num_heads", 2}});
    ExpectAlike(model, "self " + mask, "standard");
    ExpectAlike(model, "multi " + mask, "standard");
  }
}

TEST(FusedAttention, ACausalLayerContinuesItsPast) {
  TestModel model = Projected().Noise("past", {1, 2, 2, 2}).Int64s("zero", {1}, {0});
  model.Node("Attention", {"q", "k", "v", "", "past", "past"}, {"standard", "keys"},
             {{"q_num_heads", 2}, {"kv_num_heads", 2}, {"is_causal", 1}});
  const std::vector<TestAttribute> causal = {{"num_heads", 2}, {"unidirectional", 1}};
  model.Node("Unsqueeze", {"past", "zero"}, {"one"});
  model.Node("Concat", {"one", "one"}, {"both"}, {{"axis", 0}});
  model.Node(Fused("Attention"), {"x", "w", "bias", "", "both"}, {"self"}, causal);
  model.Node(Fused("MultiHeadAttention"), {"q", "k", "v", "", "", "", "past", "past"},
             {"multi", "multi keys"}, causal);
  model.Int64s("last", {1}, {4}).Int64s("total", {}, {5});
  model.Node(Fused("GroupQueryAttention"), {"packed", "", "", "past", "past", "last", "total"},
             {"group", "group keys"}, {{"num_heads", 2}, {"kv_num_heads", 2}});
  for (const char* name : {"self", "multi", "group"}) ExpectAlike(model, name, "standard");
  for (const char* name : {"multi keys", "group keys"}) ExpectAlike(model, name, "keys");
}

TEST(FusedAttention, ABoundedSequenceGivesWhatAFixedOneDoes) {
  for (const int is_causal : {0, 1}) {
    TestModel model = TestModel().Input("x", {1, -1, 4}).Noise("w", {4, 12}).Noise("bias", {12});
    model.Int64s("ends", {1}, {2});
    model.Node(Fused("Attention"), {"x", "w", "bias", is_causal == 1 ? "" : "ends"}, {"y"},
               {{"num_heads", 2}, {"unidirectional", is_causal}});
    const std::vector<Tensor> x = {FloatTensor({1, 3, 4}, {1, 0, 2, -1, 0, 3, 1, 1, -2, 1, 0, 2})};
    ASSERT_OK_AND_ASSIGN(const Tensor fixed, model.Run(x));
    ASSERT_OK_AND_ASSIGN(const Graph graph, model.Import({.input_shapes = {{"x", {1, -8, 4}}}}));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> bounded, Interpreter(graph).Run(x));
    EXPECT_OK(CheckAgreement(fixed, bounded[0], {.absolute = 1e-5}));
  }
}

// Queries of 0 take the mean of the values that they see.
TEST(FusedAttention, EachRowOfACacheHasItsOwnLength) {
  const auto with_lengths = [](const Ints& last, int window) {
    TestModel model =
        TestModel().Floats("q", {2, 1, 2}, {0, 0, 0, 0}).Floats("new", {2, 1, 1}, {6, 8});
    model.Floats("past", {2, 1, 3, 1}, {1, 2, NAN, 4, NAN, NAN});
    model.Int64s("last", {2}, last).Int64s("total", {}, {3});
    return model.Node(Fused("GroupQueryAttention"),
                      {"q", "new", "new", "past", "past", "last", "total"}, {"y", "keys"},
                      {{"num_heads", 2}, {"kv_num_heads", 1}, {"local_window_size", window}});
  };
  ExpectValues(with_lengths({2, 1}, -1), "y", {2, 1, 2}, {3, 3, 6, 6});
  ExpectValues(with_lengths({2, 1}, 2), "y", {2, 1, 2}, {4, 4, 6, 6});
  ExpectValues(with_lengths({2, 1}, -1), "keys", {2, 1, 3, 1}, {1, 2, 6, 4, 8, 0});
  EXPECT_ERROR(with_lengths({3, 1}, -1).Import(), "a length is outside the range from 0 to 2");

  // Positions, a bias and sinks.
  for (const int input : {9, 10, 11}) {
    TestModel model = with_lengths({2, 1}, -1);
    auto& node = *model.proto().mutable_graph()->mutable_node()->rbegin();
    while (node.input_size() < input) node.add_input("");
    node.add_input("new");
    EXPECT_TRUE(absl::IsUnimplemented(model.Import().status())) << input;
  }
}

TEST(FusedAttention, ASinglePositionIsTheFirstTokens) {
  TestModel model = TestModel().Floats("x", {1, 2, 2}, {1, 2, 3, 4}).Int64s("first", {1}, {1});
  model.Floats("cos", {3, 1}, {1, 0, -1}).Floats("sin", {3, 1}, {0, 1, 0});
  model.Node(Fused("RotaryEmbedding"), {"x", "first", "cos", "sin"}, {"y"});
  ExpectValues(model, "y", {1, 2, 2}, {-2, 1, -3, -4});
}

// "x" stands for -1, 0, 1 and 2, with the scale "half" and the zero point "ten".
TestModel QuantizedRamp(const Shape& shape) {
  TestModel model = TestModel().Raw("x", shape, kUint8Element, {8, 10, 12, 14});
  model.Floats("half", {}, {0.5}).Floats("fine", {}, {0.01F});
  return model.Raw("ten", {}, kUint8Element, {10});
}

TEST(QLinearOperators, RoundAndSaturateTheRealResult) {
  TestModel model = QuantizedRamp({4}).Raw("chosen", {4}, kBoolElement, {1, 0, 1, 0});
  const Names unary = {"x", "half", "ten", "fine", "ten"};
  model.Node(Fused("QLinearAdd"), {"x", "half", "ten", "x", "half", "ten", "fine", "ten"}, {"sum"});
  model.Node(Fused("QLinearMul"), {"x", "half", "ten", "x", "half", "ten", "half"}, {"square"});
  model.Node(Fused("QLinearSigmoid"), unary, {"sigmoid"});
  model.Node(Fused("QLinearLeakyRelu"), unary, {"leaky"}, {{"alpha", 0.05F}});
  model.Node(Fused("QLinearSoftmax"), unary, {"softmax"}, {{"opset", 13}});
  model.Node(Fused("QLinearConcat"), {"half", "ten", "x", "half", "ten", "x", "fine", "ten"},
             {"joined"}, {{"axis", 0}});
  model.Node(Fused("QLinearWhere"),
             {"chosen", "x", "half", "ten", "x", "fine", "ten", "fine", "ten"}, {"where"});
  ExpectValues(model, "sum", {4}, {0, 10, 210, 255});
  ExpectValues(model, "square", {4}, {2, 0, 2, 8});
  ExpectValues(model, "sigmoid", {4}, {37, 60, 83, 98});
  ExpectValues(model, "leaky", {4}, {5, 10, 110, 210});
  ExpectValues(model, "softmax", {4}, {13, 19, 34, 74});
  ExpectValues(model, "joined", {8}, {8, 10, 12, 14, 10, 10, 10, 10});
  ExpectValues(model, "where", {4}, {0, 10, 110, 14});
}

TEST(QLinearOperators, WindowsTakeEitherLayout) {
  TestModel model = QuantizedRamp({1, 2, 2}).Raw("w", {1, 2, 1}, kUint8Element, {12, 14});
  const Names unary = {"x", "half", "ten", "half", "ten"};
  const TestAttribute last = {"channels_last", 1};
  const TestAttribute pair = {"kernel_shape", Ints{2}};
  model.Node(Fused("QLinearGlobalAveragePool"), unary, {"first"});
  model.Node(Fused("QLinearAveragePool"), unary, {"last"}, {last, pair});
  model.Node(Fused("NhwcMaxPool"), {"x"}, {"largest"}, {pair});
  model.Node(Fused("QLinearConv"), {"x", "half", "ten", "w", "half", "ten", "half", "ten"},
             {"conv"}, {last});
  ExpectValues(model, "first", {1, 2, 1}, {9, 13});
  ExpectValues(model, "last", {1, 1, 2}, {10, 12});
  ExpectValues(model, "largest", {1, 1, 2}, {12, 14});
  ExpectValues(model, "conv", {1, 2, 1}, {8, 20});
}

TEST(QLinearOperators, ProductsHaveAScaleForEachColumn) {
  TestModel model = QuantizedRamp({2, 2}).Raw("w", {2, 2}, kInt8Element, {2, 0xff, 3, 1});
  model.Floats("scales", {2}, {1, 10}).Raw("zeros", {2}, kInt8Element, {1, 0});
  model.Floats("bias", {2}, {100, 200})
      .Int64s("steps", {2}, {2, 4})
      .Floats("real", {1, 2}, {1, 255});
  model.Node(Fused("MatMulIntegerToFloat"), {"x", "w", "half", "scales", "ten", "zeros", "bias"},
             {"static"});
  model.Node(Fused("DynamicQuantizeMatMul"), {"real", "w", "scales", "zeros"}, {"dynamic"});
  model.Node(Fused("QGemm"), {"x", "half", "ten", "w", "scales", "zeros", "steps", "half", "ten"},
             {"gemm"}, {{"transB", 1}});
  ExpectValues(model, "static", {2, 2}, {99, 210, 105, 210});
  ExpectValues(model, "dynamic", {1, 2}, {511, 2540});
  ExpectValues(model, "gemm", {2, 2}, {10, 0, 6, 150});
}

TEST(QLinearOperators, QuantisedLayersEqualTheirFloatForms) {
  TestModel model = QuantizedRamp({1, 2, 2}).Noise("bias", {6}).Int64s("ids", {1, 2}, {1, 0});
  model.Raw("w", {2, 6}, kUint8Element, {9, 12, 8, 11, 13, 7, 10, 14, 11, 9, 6, 12});
  model.Raw("gamma", {6}, kUint8Element, {11, 12, 13, 14, 15, 16});
  model.Raw("gates", {1, 1, 4}, kUint8Element, {11, 12, 9, 13});
  for (const std::string name : {"x", "w", "gamma", "gates"}) {
    model.Node("DequantizeLinear", {name, "half", "ten"}, {"real " + name});
  }
  model.Node(Fused("QAttention"), {"x", "w", "bias", "half", "half", "", "ten", "ten"},
             {"attended"}, {{"num_heads", 1}});
  model.Node(Fused("Attention"), {"real x", "real w", "bias"}, {"real attended"},
             {{"num_heads", 1}});
  model.Node(Fused("QEmbedLayerNormalization"),
             {"ids", "", "w", "w", "", "gamma", "gamma", "", "half", "half", "", "half", "half",
              "ten", "ten", "", "ten", "ten"},
             {"embedded"});
  model.Node(Fused("EmbedLayerNormalization"),
             {"ids", "", "real w", "real w", "", "real gamma", "real gamma"}, {"real embedded"});
  model.Noise("steps", {3, 1, 1});
  model.Node(Fused("DynamicQuantizeLSTM"),
             {"steps", "gates", "gates", "", "", "", "", "", "half", "ten", "half", "ten"},
             {"recurred"});
  model.Node("Transpose", {"real gates"}, {"rows"}, {{"perm", Ints{0, 2, 1}}});
  model.Node("LSTM", {"steps", "rows", "rows"}, {"real recurred"});
  for (const std::string name : {"attended", "embedded", "recurred"}) {
    ExpectAlike(model, name, "real " + name);
  }
}

// The codes alternate 1 and 3. Each column has two blocks, and the second is cut to half.
TEST(QLinearOperators, WeightsOfFourBitsStayPacked) {
  constexpr int kColumns = 16;
  TestModel model = TestModel().Input("x", {1, 24}).Floats("ones", {24}, std::vector<float>(24, 1));
  model.Raw("w", {kColumns, 2, 8}, kUint8Element, std::vector<uint8_t>(16 * kColumns, 0x31));
  model.Raw("zeros", {kColumns}, kUint8Element, std::vector<uint8_t>(kColumns, 0x10));
  model.Floats("scales", {2 * kColumns}, std::vector<float>(2 * kColumns, 0.5));
  const std::vector<TestAttribute> sizes = {{"K", 24}, {"N", kColumns}, {"block_size", 16}};
  model.Node(Fused("MatMulNBits"), {"x", "w", "scales", "zeros"}, {"y"}, sizes);
  model.Node(Fused("MatMulNBits"), {"ones", "w", "scales", "zeros"}, {"shifted"}, sizes);
  model.Node(Fused("MatMulNBits"), {"ones", "w", "scales"}, {"centered"}, sizes);
  ASSERT_OK_AND_ASSIGN(const Graph graph, model.Import());
  EXPECT_TRUE(std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return PackedValue(node) != nullptr && PackedValue(node)->encoding() == Encoding::kUint4;
  }));
  model.proto().mutable_graph()->clear_input();
  ExpectValues(model, "shifted", {kColumns}, std::vector<float>(kColumns, 20));
  ExpectValues(model, "centered", {kColumns}, std::vector<float>(kColumns, -72));
}

}  // namespace
}  // namespace kiln::onnx
