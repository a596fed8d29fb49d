// Subgraphs and sequences, and refusals that have several causes.
#include <utility>

#include "compiler/import/onnx/testing.h"

namespace kiln::onnx {
namespace {

GraphProto Subgraph(const Names& inputs, const std::vector<NodeProto>& nodes,
                    const Names& outputs) {
  GraphProto graph;
  for (const std::string& name : inputs) graph.add_input()->set_name(name);
  for (const NodeProto& node : nodes) *graph.add_node() = node;
  for (const std::string& name : outputs) graph.add_output()->set_name(name);
  return graph;
}

// Doubles "x" while it is below "limit", and lists the passes' numbers.
TestModel Doubling(const std::string& trips, const std::string& limit) {
  const GraphProto body =
      Subgraph({"pass", "goes", "x"},
               {MakeNode("Add", {"x", "x"}, {"y"}), MakeNode("Less", {"y", limit}, {"goes on"})},
               {"goes on", "y", "pass"});
  TestModel model = TestModel().Floats("x", {}, {1}).Int64s("three", {}, {3});
  model.Floats("twenty", {}, {20}).Raw("true", {}, kBoolElement, {1});
  return model.Node("Loop", {trips, "true", "x"}, {"y", "passes"}, {{"body", body}});
}

TEST(OnnxLoops, EndAtTheTripCountOrWithTheCondition) {
  ExpectValues(Doubling("three", "twenty"), "y", {}, {8});
  ExpectValues(Doubling("", "twenty"), "y", {}, {32});
  ExpectValues(Doubling("", "twenty"), "passes", {5}, {0, 1, 2, 3, 4});
  const Tensor three = FloatTensor({}, {3});
  for (const std::string trips : {"three", ""}) {
    EXPECT_EQ(Doubling(trips, "data").Input("data", {}).Run({three}, {"passes"}).value(),
              Int64Tensor({2}, {0, 1}));
  }
}

// Applies `op` to "x" and "step" while "x" is not "end".
TestModel Stepping(const std::string& op, const std::string& trips) {
  const GraphProto body =
      Subgraph({"pass", "goes", "x"},
               {MakeNode(op, {"x", "step"}, {"y"}), MakeNode("Equal", {"y", "end"}, {"ends"}),
                MakeNode("Not", {"ends"}, {"goes on"})},
               {"goes on", "y"});
  TestModel model = TestModel().Input("x", {}).Floats("step", {}, {1}).Floats("end", {}, {20});
  return model.Int64s("three", {}, {3}).Node("Loop", {trips, "", "x"}, {"y"}, {{"body", body}});
}

TEST(OnnxLoops, MayEndOnData) {
  const auto scalar = [](float value) { return FloatTensor({}, {value}); };
  EXPECT_EQ(Stepping("Add", "").Run({scalar(1)}).value(), scalar(20));
  EXPECT_EQ(Stepping("Add", "three").Run({scalar(1)}).value(), scalar(4));
  EXPECT_EQ(Stepping("Add", "three").Run({scalar(18)}).value(), scalar(20));
  const TestModel counted = Stepping("Add", "trips").Input("trips", {}, kInt64Element);
  EXPECT_EQ(counted.Run({scalar(1), Int64Tensor({}, {11})}).value(), scalar(12));
  EXPECT_EQ(counted.Run({scalar(1), Int64Tensor({}, {0})}).value(), scalar(1));
  EXPECT_ERROR(Stepping("Sub", "").Run({scalar(1)}),
               "Loop 0 (y): the loop is over the limit of 65536 passes");
}

TEST(OnnxLoops, OneWhoseShapesChangeIsUnrolledOrRefused) {
  const GraphProto body =
      Subgraph({"pass", "goes", "x"}, {MakeNode("Concat", {"x", "one"}, {"y"}, {{"axis", 0}})},
               {"goes", "y"});
  TestModel model = TestModel().Input("x", {1}).Floats("one", {1}, {1});
  model.Node("Loop", {"trips", "", "x"}, {"y"}, {{"body", body}});
  EXPECT_EQ(TestModel(model).Int64s("trips", {}, {12}).Run({FloatTensor({1}, {1})}).value(),
            FloatTensor({13}, std::vector<float>(13, 1)));
  EXPECT_ERROR(model.Input("trips", {}, kInt64Element).Import(),
               "Loop 0 (y): a pass turns a float[1] into a float[2], so the number of passes must");
}

// A slice of "x" up to the pass's number would have a live size, which never broadcasts.
TEST(OnnxLoops, OneWhoseShapesFollowThePassIsUnrolled) {
  const GraphProto body = Subgraph({"pass", "goes", "sum"},
                                   {MakeNode("Unsqueeze", {"pass", "zero"}, {"start"}),
                                    MakeNode("Add", {"start", "one"}, {"end"}),
                                    MakeNode("Slice", {"x", "start", "end"}, {"term"}),
                                    MakeNode("Add", {"sum", "term"}, {"next"})},
                                   {"goes", "next"});
  TestModel model = TestModel().Input("x", {10}).Floats("sums", {2}, {0, 100});
  model.Int64s("zero", {1}, {0}).Int64s("one", {1}, {1}).Int64s("ten", {}, {10});
  model.Node("Loop", {"ten", "", "sums"}, {"y"}, {{"body", body}});
  EXPECT_EQ(model.Run({FloatTensor({10}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10})}).value(),
            FloatTensor({2}, {55, 155}));
}

TEST(OnnxLoops, ALongScanStaysALoop) {
  const GraphProto body =
      Subgraph({"sum", "term"}, {MakeNode("Add", {"sum", "term"}, {"next"})}, {"next", "next"});
  TestModel model = TestModel().Floats("zeros", {1}, {0}).Input("x", {1, 10});
  model.Node("Scan", {"zeros", "x"}, {"last", "y"},
             {{"body", body},
              {"num_scan_inputs", 1},
              {"scan_input_axes", Ints{1}},
              {"scan_input_directions", Ints{1}},
              {"scan_output_axes", Ints{-1}},
              {"scan_output_directions", Ints{1}}});
  EXPECT_THAT(ToString(model.Import().value()), testing::HasSubstr("pass of 10"));
  EXPECT_EQ(model.Run({FloatTensor({1, 10}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10})}).value(),
            FloatTensor({1, 10}, {55, 54, 52, 49, 45, 40, 34, 27, 19, 10}));
}

TEST(OnnxLoops, AnEndlessOneIsRefused) {
  const GraphProto body = Subgraph({"pass", "goes", "x"}, {}, {"goes", "x"});
  TestModel model =
      TestModel().Input("x", {1}).Node("Loop", {"", "", "x"}, {"y"}, {{"body", body}});
  EXPECT_ERROR(model.Import(), "over the limit of 65536 passes");
}

TEST(OnnxLoops, AScanFollowsItsAxesAndDirections) {
  const GraphProto body =
      Subgraph({"sum", "term"}, {MakeNode("Add", {"sum", "term"}, {"next"})}, {"next", "next"});
  TestModel model =
      TestModel().Floats("zeros", {2}, {0, 0}).Floats("x", {2, 3}, {1, 2, 3, 4, 5, 6});
  model.Node("Scan", {"zeros", "x"}, {"y", "sums"},
             {{"body", body},
              {"num_scan_inputs", 1},
              {"scan_input_axes", Ints{1}},
              {"scan_input_directions", Ints{1}},
              {"scan_output_axes", Ints{-1}},
              {"scan_output_directions", Ints{1}}});
  ExpectValues(model, "y", {2}, {6, 15});
  ExpectValues(model, "sums", {2, 3}, {6, 5, 3, 15, 11, 6});
}

// Exporters that merge two graphs under an If leave each its own names.
TEST(OnnxBranches, MayUseTheNamesOfTheirNodesOutputs) {
  const auto branch = [](const std::string& op) {
    return Subgraph({}, {MakeNode(op, {"x"}, {"y"}), MakeNode("Identity", {"y"}, {"z"})}, {"z"});
  };
  TestModel model = TestModel().Floats("x", {}, {3}).Raw("true", {}, kBoolElement, {1});
  model.Node("If", {"true"}, {"y"},
             {{"then_branch", branch("Neg")}, {"else_branch", branch("Exp")}});
  ExpectValues(model.Node("Abs", {"y"}, {"z"}), "y", {}, {-3});

  const GraphProto cyclic = Subgraph({}, {MakeNode("Neg", {"y"}, {"z"})}, {"z"});
  TestModel bad = TestModel().Raw("true", {}, kBoolElement, {1});
  bad.Node("If", {"true"}, {"y"}, {{"then_branch", cyclic}, {"else_branch", cyclic}});
  EXPECT_ERROR(bad.Import(), "cycle");
}

TEST(OnnxSequences, AreEditedWhenCompiling) {
  TestModel model = TestModel().Floats("x", {5}, {1, 2, 3, 4, 5}).Floats("nine", {1}, {9});
  model.Int64s("two", {}, {2}).Int64s("back", {}, {-1}).Int64s("far", {}, {7});
  model.Node("SplitToSequence", {"x", "two"}, {"parts"});
  model.Node("SequenceInsert", {"parts", "nine", "back"}, {"more"});
  model.Node("SequenceErase", {"more"}, {"fewer"}).Node("SequenceLength", {"more"}, {"length"});
  model.Node("SequenceMap", {"fewer"}, {"negated"},
             {{"body", Subgraph({"in"}, {MakeNode("Neg", {"in"}, {"out"})}, {"out"})}});
  model.Node("ConcatFromSequence", {"negated"}, {"y"}, {{"axis", 0}});
  model.Node("SequenceAt", {"parts", "far"}, {"outside"}).Node("Relu", {"parts"}, {"misused"});
  ExpectValues(model, "y", {5}, {-1, -2, -3, -4, -9});
  ExpectValues(model, "length", {}, {4});
  EXPECT_ERROR(model.Import({.outputs = {"outside"}}), "position 7 is outside a sequence of 3");
  EXPECT_ERROR(model.Import({.outputs = {"misused"}}), "input 0 must be a tensor");
  EXPECT_ERROR(model.Import({.outputs = {"parts"}}), "elements differ in shape");
}

TEST(OnnxSequences, AreStackedInInputsAndOutputs) {
  TestModel model = TestModel().Input("x", {2}).Node("SequenceErase", {"x"}, {"y"});
  TypeProto& type = *model.proto().mutable_graph()->mutable_input(0)->mutable_type();
  *type.mutable_sequence_type()->mutable_elem_type() = std::exchange(type, {});
  ASSERT_OK_AND_ASSIGN(const Tensor y, model.Run({FloatTensor({3, 2}, {1, 2, 3, 4, 5, 6})}));
  EXPECT_EQ(y, FloatTensor({2, 2}, {1, 2, 3, 4}));
}

TEST(OnnxRefusals, NameEveryCauseAtOnce) {
  const GraphProto body = Subgraph({}, {MakeNode("Hidden", {"x"}, {"h"})}, {"h"});
  TestModel model = TestModel().Input("x", {1, -1}).Input("text", {1}, /*element=string*/ 8);
  model.Input("axis", {}, kInt64Element);
  model.Node("Unknown", {"x"}, {"a"}).Node("CumSum", {"x", "axis"}, {"b"});
  model.Node("Relu", {"x"}, {"c"}, {{"cap", 6}}).Node("Loop", {"a"}, {"d"}, {{"body", body}});
  // It fails only for the extent that stands in for the unbound one.
  model.Int64s("seven", {1}, {7}).Node("Reshape", {"x", "seven"}, {"e"});
  model.Node("Sum", {"b", "c", "d", "e", "text"}, {"y"});
  EXPECT_EQ(
      model.Import().status(),
      absl::UnimplementedError("input 'x' has the dynamic shape [1, ?]; pass --shape to bind it\n"
                               "input 'text': the dtype string is not supported\n"
                               "CumSum 1 (b): the axis must be known when compiling\n"
                               "Relu 2 (c): the attribute 'cap' is not supported\n"
                               "the model has unsupported operators:\n"
                               "  Hidden: node 0 (h)\n"
                               "  Unknown: node 0 (a)"));
}

}  // namespace
}  // namespace kiln::onnx
