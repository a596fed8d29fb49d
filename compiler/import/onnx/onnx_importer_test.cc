// What the conformance suites, which hold one well-formed operator each, do not reach.
#include "compiler/import/onnx/onnx_importer.h"

#include <algorithm>
#include <limits>
#include <random>

#include "compiler/import/onnx/external_data.h"
#include "compiler/import/onnx/testing.h"
#include "compiler/import/onnx/wire_format.h"
#include "compiler/passes/simplify.h"
#include "plan_format/support/status_macros.h"
#include "plan_format/support/status_matchers.h"

namespace kiln::onnx {
namespace {

using testing::AllOf;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

void ExpectResult(const TestModel& model, const std::vector<Tensor>& inputs, const Tensor& expected,
                  const Names& outputs = {}) {
  ASSERT_OK_AND_ASSIGN(const Tensor result, model.Run(inputs, outputs));
  EXPECT_EQ(result.shape, expected.shape);
  EXPECT_EQ(result.type, expected.type);
  EXPECT_EQ(result.bytes, expected.bytes);
}

TestModel Rectifier() { return TestModel().Input("x", {2}).Node("Relu", {"x"}, {"y"}); }

TEST(OnnxFile, IsRecognisedByItsFirstFields) {
  EXPECT_TRUE(LooksLikeOnnx("\x08\x07" + Rectifier().Bytes()));
  EXPECT_FALSE(LooksLikeOnnx(""));
  EXPECT_FALSE(LooksLikeOnnx("version https://git-lfs"));
}

TEST(OnnxFile, EveryTruncationIsAnError) {
  const std::string bytes = Rectifier().Bytes();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(ImportOnnx(bytes.substr(0, size), {}).ok()) << size;
  }
}

TEST(OnnxFile, ListsInputsWithoutInitializers) {
  TestModel model;
  model.Input("w", {1}).Input("ids", {-1, 3}, kInt64Element).Floats("w", {1}, {2});
  ASSERT_OK_AND_ASSIGN(const std::vector<ModelInput> inputs, ListOnnxInputs(model.Bytes()));
  ASSERT_EQ(inputs.size(), 1);
  EXPECT_EQ(inputs[0].name, "ids");
  EXPECT_EQ(inputs[0].type, DataType::kInt64);
  EXPECT_EQ(inputs[0].shape, (Shape{-1, 3}));
}

TEST(OnnxFile, ReadsSparseInitializers) {
  TestModel parts;
  parts.Floats("w", {2}, {5, 7}).Int64s("", {2, 2}, {0, 1, 1, 0});
  TestModel model = TestModel().Node("Identity", {"w"}, {"y"});
  SparseTensorProto& sparse = *model.proto().mutable_graph()->add_sparse_initializer();
  *sparse.mutable_values() = parts.proto().graph().initializer(0);
  *sparse.mutable_indices() = parts.proto().graph().initializer(1);
  sparse.add_dims(2);
  sparse.add_dims(2);
  ExpectResult(model, {}, FloatTensor({2, 2}, {0, 5, 7, 0}));
  sparse.mutable_indices()->set_int64_data(1, 2);
  EXPECT_ERROR(model.Import(), "out of range");
}

TestModel WithExternalWeights(const std::string& offset) {
  TestModel model = TestModel().Floats("w", {2}, {}).Node("Neg", {"w"}, {"y"});
  TensorProto& weights = *model.proto().mutable_graph()->mutable_initializer(0);
  weights.set_is_external(true);
  for (const auto& [key, value] : std::map<std::string, std::string>{
           {"location", "weights.bin"}, {"offset", offset}, {"length", "8"}}) {
    TensorProto::Entry& entry = *weights.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model;
}

absl::StatusOr<SharedBytes> ReadWeights(const std::string& path) {
  if (path != "weights.bin") return absl::NotFoundError("no such file");
  const Tensor weights = FloatTensor({3}, {1, 2, 3});
  return SharedBytes(std::string(weights.bytes.begin(), weights.bytes.end()));
}

absl::StatusOr<std::string> Inlined(const std::string& model, const SiblingReader& read) {
  KILN_ASSIGN_OR_RETURN(const auto source, InlineExternalData(SharedBytes(model), read));
  if (!source) return model;
  std::string whole;
  KILN_RETURN_IF_ERROR((*source)(AppendingTo(whole)));
  return whole;
}

// Their digest is a stored key.
TEST(OnnxExternalData, GivesTheBytesThatProtobufWrites) {
  TestModel model = WithExternalWeights("4");
  model.Raw("long", {5000}, kBoolElement, std::vector<uint8_t>(5000, 1));
  model.Raw("short", {1}, kBoolElement, {1}).Floats("floats", {300}, std::vector<float>(300, 2));
  TensorProto& weights = *model.proto().mutable_graph()->mutable_initializer(0);
  // A doc_string, and a group that holds what looks like raw_data.
  *weights.mutable_unknown_fields() = "\x62\x02hi\xa3\x01\x4a\x01x\xa4\x01";
  const std::string file = model.Bytes();
  weights.set_raw_data(std::string(ReadWeights("weights.bin")->view().substr(4)));
  weights.clear_external_data();
  weights.clear_is_external();
  EXPECT_EQ(Inlined(file, ReadWeights).value_or(""), model.Bytes());
}

TEST(OnnxWeights, AreParsedAroundInJustTheFilesThatProtobufTakes) {
  TestModel model = TestModel().Input("x", {2}).Node("Gemm", {"x", "w"}, {"y"}, {{"alpha", 2.0F}});
  const std::string file = model.Raw("w", {1024}, kBoolElement, std::vector<uint8_t>(1024)).Bytes();
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string damaged = file;
    // The weights lie between the two ends.
    const size_t distance = random() % 60;
    damaged[trial % 2 == 0 ? distance : file.size() - 1 - distance] = static_cast<char>(random());
    ModelProto whole;
    ASSERT_EQ(ParseAroundWeights(damaged).ok(), whole.ParseFromString(damaged) && whole.has_graph())
        << trial;
  }
}

TEST(OnnxWeights, AreViewsOfTheFileInEitherField) {
  const std::vector<float> values(100 * 100, 3);
  const Tensor raw = FloatTensor({100, 100}, values);
  for (TestModel model : {TestModel().Floats("w", raw.shape, values),
                          TestModel().Raw("w", raw.shape, kFloatElement, raw.bytes)}) {
    const SharedBytes file(model.Node("Identity", {"w"}, {"y"}).Bytes());
    ASSERT_OK_AND_ASSIGN(const Graph graph, ImportOnnx(file, {}));
    const PackedTensor* weights = PackedValue(graph[graph.outputs()[0].node]);
    ASSERT_NE(weights, nullptr);
    const size_t offset = file.view().find(std::string(raw.bytes.begin(), raw.bytes.end()));
    EXPECT_EQ(static_cast<const void*>(weights->storage().data()), file.view().data() + offset);
    EXPECT_TRUE(weights->Unpack(DataType::kFloat32) == raw);
  }
}

TEST(OnnxExternalData, IsMovedInsideAndOtherFieldsSurvive) {
  const std::string file = "\x08\x07" + WithExternalWeights("4").Bytes();
  EXPECT_ERROR(ImportOnnx(file, {}), "tensor 'w': its external data");
  ASSERT_OK_AND_ASSIGN(const std::string whole, Inlined(file, ReadWeights));
  EXPECT_TRUE(LooksLikeOnnx(whole));
  TestModel model;
  ASSERT_TRUE(model.proto().ParseFromString(whole));
  ExpectResult(model, {}, FloatTensor({2}, {-2, -3}));
  EXPECT_EQ(Inlined(whole, nullptr).value_or(""), whole);
}

TEST(OnnxExternalData, FaultsNameTheFile) {
  EXPECT_ERROR(Inlined(WithExternalWeights("8").Bytes(), ReadWeights),
               "'weights.bin' of tensor 'w': the file has only 12 bytes");
  EXPECT_ERROR(Inlined(WithExternalWeights("-1").Bytes(), ReadWeights), "not a number");
  const auto missing = [](const std::string&) { return ReadWeights(""); };
  EXPECT_ERROR(Inlined(WithExternalWeights("0").Bytes(), missing), "'weights.bin': no such file");
}

TEST(OnnxRefusals, ListEveryUnsupportedOperator) {
  TestModel model = TestModel().Input("x", {2}).Node("Relu", {"x"}, {"a"});
  model.Node("StringSplit", {"a"}, {"b"}).Node("Relu", {"b"}, {"y"});
  model.proto().mutable_graph()->mutable_node(2)->set_domain("com.example");
  EXPECT_THAT(model.Import().status(), AllOf(IsErrorWith("StringSplit: node 1 (b)"),
                                             IsErrorWith("com.example.Relu: node 2 (y)")));
  ExpectResult(model, {FloatTensor({2}, {-1, 3})}, FloatTensor({2}, {0, 3}), {"a"});
  EXPECT_ERROR(model.Import({.outputs = {"typo"}}), "no tensor named 'typo'");
}

TEST(OnnxRefusals, NameWhatALoweringDoesNotKnow) {
  const auto import = [](const std::string& op, const Names& inputs, const Names& outputs,
                         const std::vector<TestAttribute>& attributes) {
    return TestModel().Input("x", {2}).Node(op, inputs, outputs, attributes).Import();
  };
  EXPECT_ERROR(import("Relu", {"x"}, {"y"}, {{"cap", 6}}),
               "Relu 0 (y): the attribute 'cap' is not");
  EXPECT_ERROR(import("Relu", {"x", "x"}, {"y"}, {}), "input 1 is not supported");
  EXPECT_ERROR(import("Relu", {"x"}, {"y", "z"}, {}), "output 1 is not supported");
  EXPECT_ERROR(import("Add", {"x"}, {"y"}, {}), "input 1 is missing");
  EXPECT_ERROR(import("Elu", {"x"}, {"y"}, {{"alpha", 1}}), "must be of the kind FLOAT");
  EXPECT_ERROR(import("Gelu", {"x"}, {"y"}, {{"approximate", "fast"}}), "approximate 'fast'");
  EXPECT_ERROR(import("Cast", {"x"}, {"y"}, {{"to", 16}}), "bfloat16");
  EXPECT_ERROR(import("Reshape", {"x", "x"}, {"y"}, {}), "must be known when compiling");
  EXPECT_ERROR(TestModel(99).Input("x", {2}).Node("Relu", {"x"}, {"y"}).Import(), "opset 99");
}

TEST(OnnxNarrowTypes, ReadsPackedIntegersAndBfloatsFromInt32Data) {
  TestModel model(21);
  model.Raw("q", {3}, /*element=int4*/ 22, {}).Raw("scale", {}, /*element=bfloat16*/ 16, {});
  GraphProto& graph = *model.proto().mutable_graph();
  graph.mutable_initializer(0)->add_int32_data(0x7f);
  graph.mutable_initializer(0)->add_int32_data(0x08);
  graph.mutable_initializer(1)->add_int32_data(0x4040);
  model.Node("DequantizeLinear", {"q", "scale"}, {"y"});
  ASSERT_OK_AND_ASSIGN(const Tensor y, model.Run({}));
  EXPECT_EQ(y, FloatTensor({3}, {-3, 21, -24}));
  graph.mutable_initializer(0)->add_int32_data(0);
  EXPECT_ERROR(model.Import(), "int4[3] cannot have 3 bytes");
}

TEST(OnnxNarrowTypes, AreNotTakenForTheTypesThatHoldThem) {
  TestModel model(21);
  model.Input("x", {3}).Floats("scale", {}, {1}).Raw("stored", {}, /*element=int4*/ 22, {1});
  model.Node("Identity", {"stored"}, {"zero"}).Node("CastLike", {"x", "zero"}, {"cast"});
  model.Node("QuantizeLinear", {"x", "scale", "zero"}, {"q"});
  model.Node("DequantizeLinear", {"q", "scale", "zero"}, {"y"});
  ASSERT_OK_AND_ASSIGN(const Tensor y, model.Run({FloatTensor({3}, {-50, 2, 50})}));
  EXPECT_EQ(y, FloatTensor({3}, {-9, 2, 6}));
  EXPECT_ERROR(model.Import({.outputs = {"cast"}}), "a cast to the dtype int4");
}

TEST(OnnxGraph, NodesMayComeInAnyOrderButNotInACycle) {
  TestModel model =
      TestModel().Input("x", {1}).Node("Neg", {"a"}, {"y"}).Node("Relu", {"x"}, {"a"});
  ExpectResult(model, {FloatTensor({1}, {2})}, FloatTensor({1}, {-2}));
  EXPECT_ERROR(TestModel().Node("Neg", {"a"}, {"y"}).Node("Neg", {"y"}, {"a"}).Import(), "cycle");
  EXPECT_ERROR(Rectifier().Node("Neg", {"x"}, {"y"}).Import(), "written twice");
}

TEST(OnnxGraph, ANamedDimensionIsBoundForAllInputs) {
  const TestModel model =
      TestModel().Input("a", {1, -1}).Input("b", {2, -1}).Node("Add", {"a", "b"}, {"y"});
  EXPECT_ERROR(model.Import(), "--shape");
  ASSERT_OK_AND_ASSIGN(const Graph graph, model.Import({.input_shapes = {{"a", {1, 5}}}}));
  EXPECT_EQ(graph[graph.outputs()[0].node].shape, (Shape{2, 5}));
}

TEST(OnnxGraph, ShapeArithmeticFolds) {
  TestModel model =
      TestModel(11).Input("x", {-1, 2, 1}).Int64s("zero", {}, {0}).Int64s("rest", {1}, {-1});
  model.Node("Shape", {"x"}, {"shape"}).Node("Gather", {"shape", "zero"}, {"n"});
  model.Node("Unsqueeze", {"n"}, {"batch"}, {{"axes", Ints{0}}});
  model.Node("Concat", {"batch", "rest"}, {"flat"}, {{"axis", 0}})
      .Node("Reshape", {"x", "flat"}, {"y"});
  ExpectResult(model, {FloatTensor({2, 2, 1}, {1, 2, 3, 4})}, FloatTensor({2, 2}, {1, 2, 3, 4}));
}

TEST(OnnxGraph, AHugeIntegerMayBoundASliceAndBeComputedWith) {
  TestModel model = TestModel().Input("x", {3}).Int64s("huge", {}, {kLargest});
  model.Int64s("zero", {1}, {0}).Int64s("one", {1}, {1}).Int64s("big", {1}, {1 << 20});
  model.Node("Unsqueeze", {"huge", "zero"}, {"end"}).Node("Slice", {"x", "one", "end"}, {"y"});
  model.Node("Sub", {"end", "one"}, {"less"}).Node("Mul", {"big", "big"}, {"square"});
  model.Node("Min", {"end", "one"}, {"least"});
  const Tensor x = FloatTensor({3}, {1, 2, 3});
  ExpectResult(model, {x}, FloatTensor({2}, {2, 3}));
  ExpectResult(model, {x}, Int64Tensor({1}, {1}), {"least"});
  ExpectResult(model, {x}, Int64Tensor({1}, {kLargest - 1}), {"less"});
  ExpectResult(model, {x}, Int64Tensor({1}, {int64_t{1} << 40}), {"square"});
}

GraphProto Branch(const std::string& op) {
  GraphProto branch;
  *branch.add_node() = MakeNode(op, {"a"}, {op});
  branch.add_output()->set_name(op);
  return branch;
}

TestModel Conditional(const std::string& condition, const std::string& else_op) {
  TestModel model =
      TestModel().Input("x", {1}).Floats("known", {}, {1}).Node("Identity", {"x"}, {"a"});
  model.Node("Cast", {condition}, {"condition"}, {{"to", kBoolElement}});
  return model.Node("If", {"condition"}, {"y"},
                    {{"then_branch", Branch("Neg")}, {"else_branch", Branch(else_op)}});
}

TEST(OnnxGraph, IfLowersOneBranchOrSelectsBetweenBoth) {
  ExpectResult(Conditional("known", "Unknown"), {FloatTensor({1}, {2})}, FloatTensor({1}, {-2}));
  ExpectResult(Conditional("x", "Exp"), {FloatTensor({1}, {2})}, FloatTensor({1}, {-2}));
  ExpectResult(Conditional("x", "Exp"), {FloatTensor({1}, {0})}, FloatTensor({1}, {1}));
  EXPECT_ERROR(Conditional("x", "Squeeze").Import(), "shapes of the branches differ");
}

TEST(OnnxGraph, FunctionsAreInlinedWithTheirAttributes) {
  TestModel model = TestModel().Input("x", {1}).Node("Leak", {"x"}, {"a"}, {{"slope", 0.5F}});
  model.Node("Leak", {"a"}, {"y"});
  FunctionProto& function = *model.proto().add_functions();
  function.set_name("Leak");
  function.add_input("in");
  function.add_output("out");
  *function.add_attribute_default() = MakeNode("", {}, {}, {{"slope", 0.25F}}).attribute(0);
  NodeProto& body = *function.add_node() =
      MakeNode("LeakyRelu", {"in"}, {"out"}, {{"alpha", 0.0F}});
  body.mutable_attribute(0)->set_ref_attr_name("slope");
  ExpectResult(model, {FloatTensor({1}, {-8})}, FloatTensor({1}, {-1}));
  body.set_op_type("Leak");
  EXPECT_ERROR(model.Import(), "nested functions");
}

TEST(OnnxGraph, NoTransposesRemainBetweenLayers) {
  TestModel model = TestModel().Input("x", {1, 2, 4, 4}).Floats("w", {2, 2, 1, 1}, {1, 2, 3, 4});
  model.Floats("p", {2}, {1, 2}).Node("Conv", {"x", "w", "p"}, {"a"});
  model.Node("BatchNormalization", {"a", "p", "p", "p", "p"}, {"b"}).Node("Relu", {"b"}, {"c"});
  model.Node("GlobalAveragePool", {"c"}, {"d"}).Node("Mul", {"c", "d"}, {"e"});
  model.Node("MaxPool", {"e"}, {"f"}, {{"kernel_shape", Ints{2, 2}}})
      .Node("Conv", {"f", "w"}, {"y"});
  ASSERT_OK_AND_ASSIGN(const Graph imported, model.Import());
  ASSERT_OK_AND_ASSIGN(const Graph graph, Simplify(imported));
  const auto is_transpose = [](const Node& node) { return node.Is<op::Transpose>(); };
  EXPECT_EQ(std::ranges::count_if(graph.nodes(), is_transpose), 2);
}

TEST(OnnxOperators, EinsumBroadcastsTakesDiagonalsAndChains) {
  TestModel model = TestModel().Input("a", {2, 2}).Input("b", {1, 2}).Input("c", {2});
  model.Node("Einsum", {"a", "b", "c"}, {"y"}, {{"equation", "ii, ij, j -> i"}});
  ExpectResult(
      model,
      {FloatTensor({2, 2}, {1, 2, 3, 4}), FloatTensor({1, 2}, {5, 6}), FloatTensor({2}, {1, 2})},
      FloatTensor({2}, {17, 68}));
}

TEST(OnnxOperators, ADeterminantSwapsRowsAndMayBeZero) {
  TestModel model;
  model.Floats("x", {2, 3, 3}, {0, 2, 0, 4, 1, 0, 2, 7, 3, 0, 1, 2, 0, 3, 4, 0, 5, 6});
  ExpectValues(model.Node("Det", {"x"}, {"y"}), "y", {2}, {-24, 0});
}

TEST(OnnxOperators, ALossIgnoresATargetWhateverItsScore) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  TestModel model = TestModel().Input("x", {3, 2}).Input("targets", {3}, kInt64Element);
  model.Floats("weights", {2}, {1, 3});
  model.Node("NegativeLogLikelihoodLoss", {"x", "targets", "weights"}, {"y"},
             {{"ignore_index", -100}});
  const Tensor x = FloatTensor({3, 2}, {-2, -9, kNever, kNever, -9, -6});
  ExpectResult(model, {x, Int64Tensor({3}, {0, -100, 1})}, FloatTensor({}, {5}));
  EXPECT_ERROR(model.Run({x, Int64Tensor({3}, {0, 2, 1})}), "an index is outside");
}

TEST(OnnxOperators, TensorScatterWrapsAroundACircularCache) {
  TestModel model = TestModel(24).Input("cache", {2, 3}).Floats("new", {2, 2}, {7, 8, 9, 10});
  model.Int64s("starts", {2}, {0, 5});
  model.Node("TensorScatter", {"cache", "new", "starts"}, {"y"},
             {{"axis", 1}, {"mode", "circular"}});
  ExpectResult(model, {FloatTensor({2, 3}, {1, 2, 3, 4, 5, 6})},
               FloatTensor({2, 3}, {7, 8, 3, 10, 5, 9}));
}

TEST(OnnxOperators, IntegerPowersAreExact) {
  TestModel model = TestModel().Input("a", {5}, kInt64Element).Input("b", {5}, kInt64Element);
  ExpectResult(model.Node("Pow", {"a", "b"}, {"y"}),
               {Int64Tensor({5}, {3, -1, 2, -2, 0}), Int64Tensor({5}, {19, 101, -1, 31, 0})},
               Int64Tensor({5}, {1162261467, -1, 0, -2147483648, 1}));
}

TEST(OnnxOperators, ABackwardRecurrenceStartsAtEachSequencesEnd) {
  TestModel model = TestModel()
                        .Input("x", {3, 2, 1})
                        .Floats("one", {1, 1, 1}, {1})
                        .Int64s("lengths", {2}, {3, 2});
  model.Node("RNN", {"x", "one", "one", "", "lengths"}, {"y"}, {{"direction", "reverse"}});
  AttributeProto& activations = *model.proto().mutable_graph()->mutable_node(0)->add_attribute();
  activations.set_name("activations");
  activations.set_kind(AttributeProto::STRINGS);
  activations.add_strings("Relu");
  ExpectResult(model, {FloatTensor({3, 2, 1}, {1, 10, 2, 20, 4, 40})},
               FloatTensor({3, 1, 2, 1}, {7, 30, 6, 20, 4, 0}));
}

TEST(OnnxOperators, MaxUnpoolUndoesAnOverlappingMaxPool) {
  const std::vector<TestAttribute> window = {{"kernel_shape", Ints{3}}, {"strides", Ints{2}}};
  TestModel model = TestModel().Input("x", {1, 2, 5}).Node("MaxPool", {"x"}, {"a", "i"}, window);
  ExpectResult(model.Node("MaxUnpool", {"a", "i"}, {"y"}, window),
               {FloatTensor({1, 2, 5}, {1, 2, 9, 3, 4, 7, 7, 1, 2, 8})},
               FloatTensor({1, 2, 5}, {0, 0, 9, 0, 0, 7, 0, 0, 0, 8}));
}

TEST(OnnxOperators, MaxUnpoolFollowsThePoolsWindowAndNotItsOwn) {
  TestModel model =
      TestModel()
          .Input("x", {1, 1, 6})
          .Node("MaxPool", {"x"}, {"a", "i"},
                {{"kernel_shape", Ints{3}}, {"strides", Ints{2}}, {"pads", Ints{1, 1}}});
  model.Node("MaxUnpool", {"a", "i"}, {"y"}, {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}});
  ExpectResult(model, {FloatTensor({1, 1, 6}, {9, 8, 1, 7, 2, 3})},
               FloatTensor({1, 1, 6}, {9, 8, 0, 7, 0, 0}));
}

TEST(OnnxOperators, MaxUnpoolPlacesValuesOutsideTheirWindowsAndChannels) {
  const std::vector<TestAttribute> window = {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}};
  const Tensor x = FloatTensor({1, 2, 2}, {1, 2, 3, 4});
  const Tensor y = FloatTensor({1, 2, 4}, {2, 0, 4, 0, 0, 0, 0, 1});
  const Ints indices = {7, 0, 2, 2};
  TestModel known = TestModel().Input("x", x.shape).Int64s("i", x.shape, indices);
  ExpectResult(known.Node("MaxUnpool", {"x", "i"}, {"y"}, window), {x}, y);
  TestModel given = TestModel().Input("x", x.shape).Input("i", x.shape, kInt64Element);
  ExpectResult(given.Node("MaxUnpool", {"x", "i"}, {"y"}, window),
               {x, Int64Tensor(x.shape, indices)}, y);
}

TEST(OnnxOperators, ALargeMaxUnpoolTakesAnyIndices) {
  const std::vector<TestAttribute> window = {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}};
  const auto import_through = [&](const std::string& op) {
    TestModel model = TestModel().Input("x", {1, 64, 4096});
    model.Node("MaxPool", {"x"}, {"a", "i"}, window).Node(op, {"i"}, {"j"});
    return model.Node("MaxUnpool", {"a", "j"}, {"y"}, window).Import();
  };
  EXPECT_OK(import_through("Identity"));
  EXPECT_OK(import_through("Abs"));
}

// A node of `op` with operands of any small shape, type and value, and a few attributes.
TestModel RandomNode(const std::string& op, std::mt19937& random) {
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  const auto numbers = [&](int64_t count, int least) {
    Ints list(count);
    for (int64_t& number : list) number = least + below(4);
    return list;
  };
  TestModel model(1 + below(29));
  Names inputs;
  for (int count = below(below(4) == 0 ? 13 : 6); count > 0; --count) {
    const std::string& name = inputs.emplace_back("x" + std::to_string(count));
    const Shape shape = numbers(below(5), below(4) == 0 ? 0 : 1);
    if (below(3) == 0) {
      model.Int64s(name, shape, numbers(ElementCount(shape), -1));
    } else {
      model.Input(name, shape, below(4) == 0 ? kInt64Element : kFloatElement);
    }
  }
  std::vector<TestAttribute> attributes;
  for (const char* name : {"axis", "blocksize", "group", "size", "num_groups", "to"}) {
    if (below(8) == 0) attributes.push_back({name, below(7) - 2});
  }
  if (op.starts_with("com.microsoft")) {
    for (const char* name : {"num_heads", "kv_num_heads", "K", "N", "block_size"}) {
      if (below(4) != 0) attributes.push_back({name, below(5) - 1});
    }
  }
  for (const char* name : {"axes", "kernel_shape", "pads", "strides"}) {
    if (below(8) == 0) attributes.push_back({name, numbers(below(5), below(3) - 1)});
  }
  return model.Node(op, inputs, below(4) == 0 ? Names{"y", "z"} : Names{"y"}, attributes);
}

TEST(OnnxOperators, MalformedNodesAreErrorsThatNameTheNode) {
  std::mt19937 random(1);
  for (const std::string& op : SupportedOnnxOperators()) {
    for (int i = 0; i < 200; ++i) {
      const absl::Status status = RandomNode(op, random).Import().status();
      if (status.ok()) continue;
      ASSERT_THAT(status,
                  testing::AnyOf(IsErrorWith(op + " 0 (y): "), IsErrorWith("output 'y': ")));
    }
  }
}

}  // namespace
}  // namespace kiln::onnx
