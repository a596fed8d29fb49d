// Subgraphs and resource variables.

#include "compiler/import/tflite/testing.h"

namespace kiln::tflite {
namespace {

class ControlTest : public ImportedModelTest {
 protected:
  int UnarySubgraph(const char* name) { return w.EndSubgraph({w.Apply(name, {w.Input({})})}); }

  // Options of a loop over (i, limit, x) that applies a layer with weight 2 to x while i < limit.
  ModelWriter::Options Doubling() {
    const int condition = w.EndSubgraph({Typed(w.Apply("LESS", LoopInputs()), Type::BOOL)});
    const std::vector<int32_t> values = LoopInputs();
    const int next = Typed(w.Apply("ADD", {values[0], w.Vector({1})}), Type::INT32);
    const int doubled = w.Apply("FULLY_CONNECTED", {values[2], w.Floats({2, 2}, {2, 0, 0, 2})});
    return fb::CreateWhileOptions(buffer, condition, w.EndSubgraph({next, values[1], doubled}));
  }
  int Loop(const ModelWriter::Options& options, int limit, int x) {
    const std::vector<int32_t> results = {w.Add({.type = Type::INT32}),
                                          w.Add({.type = Type::INT32}), w.Add({})};
    w.AddOperator("WHILE", {w.Vector({0}), limit, x}, results, options);
    return results[2];
  }

  int Handle(const char* name) {
    return Typed(w.Apply("VAR_HANDLE", {}, fb::CreateVarHandleOptionsDirect(buffer, "", name)),
                 Type::RESOURCE);
  }
  void Assign(const char* name, int value) {
    w.AddOperator("ASSIGN_VARIABLE", {Handle(name), value}, {}, {});
  }
  int Read(const char* name) { return w.Apply("READ_VARIABLE", {Handle(name)}); }

  // Two sums of the input over all runs, one starting at 0 and one at 100. Returns the first before
  // this run's input is added, and the second after.
  std::pair<int, int> RunningSums() {
    Assign("a", w.Floats({1}, {0}));
    Assign("b", w.Floats({1}, {100}));
    w.AddOperator("CALL_ONCE", {}, {}, fb::CreateCallOnceOptions(buffer, w.EndSubgraph({})));
    const int x = Input({1}, {7});
    const int before = Read("a");
    for (const char* name : {"a", "b"}) Assign(name, w.Apply("ADD", {Read(name), x}));
    return {before, Read("b")};
  }

 private:
  std::vector<int32_t> LoopInputs() {
    return {w.Input({}, Type::INT32), w.Input({}, Type::INT32), w.Input({})};
  }
};

TEST_F(ControlTest, ACountedLoopUnrolls) {
  const ModelWriter::Options options = Doubling();
  const int x = Counting({1, 2});
  Expect(Loop(options, w.Vector({3}), x), {1, 2}, {8, 16});
  Expect(Loop(options, w.Vector({0}), x), {1, 2}, {1, 2});
  Check();
}

TEST_F(ControlTest, ALoopsPassesShareTheirWeights) {
  const ModelWriter::Options options = Doubling();
  const int y = Loop(options, w.Vector({5}), w.Input({1, 2}));
  ASSERT_OK_AND_ASSIGN(const Graph graph, ImportTflite(w.Finish({y}), {}));
  EXPECT_EQ(std::ranges::count_if(graph.nodes(), &Node::Is<op::Constant>), 1);
}

TEST_F(ControlTest, ALongLoopIsCountedWhenCompiling) {
  const ModelWriter::Options options = Doubling();
  const int y = Loop(options, w.Vector({20}), w.Input({1, 2}));
  ASSERT_OK_AND_ASSIGN(const Graph graph, ImportTflite(w.Finish({y}), {}));
  EXPECT_EQ(std::ranges::count_if(graph.nodes(), &Node::Is<op::MatMul>), 1);
  EXPECT_THAT(ToString(graph), testing::HasSubstr("pass of 20"));
  EXPECT_THAT(ToString(graph), testing::HasSubstr("end for"));
}

TEST_F(ControlTest, ALoopMayDependOnAnInput) {
  const ModelWriter::Options options = Doubling();
  const int x = Counting({1, 2});
  Expect(Loop(options, Input({1}, {10}, Type::INT32), x), {1, 2}, {1024, 2048});
  Expect(Loop(options, Input({1}, {0}, Type::INT32), x), {1, 2}, {1, 2});
  Check();
}

TEST_F(ControlTest, ALoopThatAssignsIsUnrolled) {
  const int condition = w.Apply("LESS", {w.Input({}, Type::INT32), w.Vector({12})});
  const int is_short = w.EndSubgraph({Typed(condition, Type::BOOL)});
  const int next = Typed(w.Apply("ADD", {w.Input({}, Type::INT32), w.Vector({1})}), Type::INT32);
  Assign("a", w.Apply("ADD", {Read("a"), w.Floats({1}, {2})}));
  const auto options = fb::CreateWhileOptions(buffer, is_short, w.EndSubgraph({next}));
  Assign("a", Input({1}, {7}));
  Expect(Typed(w.Apply("WHILE", {w.Vector({0})}, options), Type::INT32), {1}, {12});
  Expect(Read("a"), {1}, {31});
  Check();
}

TEST_F(ControlTest, AnEndlessLoopIsRefused) {
  const ModelWriter::Options options = Doubling();
  EXPECT_ERROR(ImportStatus(Loop(options, w.Vector({1 << 30}), w.Input({1, 2}))),
               "over the limit of 65536 passes");
}

TEST_F(ControlTest, BranchesAndCompositesAreInlined) {
  const int negate = UnarySubgraph("NEG");
  const int square = UnarySubgraph("SQUARE");
  const int x = Input({1}, {3});
  for (const uint8_t holds : {0, 1}) {
    const int y = w.Apply("IF", {w.Constant<uint8_t>(Type::BOOL, {}, {holds}), x},
                          fb::CreateIfOptions(buffer, negate, square));
    Expect(y, {1}, {holds != 0 ? -3.0F : 9.0F});
  }
  Expect(
      w.Apply("STABLEHLO_COMPOSITE", {x}, fb::CreateCompositeOptionsDirect(buffer, "any", square)),
      {1}, {9});
  Check();
}

TEST_F(ControlTest, OnlyTheBranchThatTheDataChoosesCanFailTheRun) {
  const int keep = w.EndSubgraph({w.Input({}, Type::INT32)});
  const int divisor = w.Input({}, Type::INT32);
  const int divide = w.EndSubgraph({Typed(w.Apply("DIV", {w.Vector({8}), divisor}), Type::INT32)});
  for (const float value : {0.0F, 2.0F}) {
    const int x = Input({1}, {value}, Type::INT32);
    const int is_zero = Typed(w.Apply("EQUAL", {x, w.Vector({0})}), Type::BOOL);
    const int y = w.Apply("IF", {is_zero, x}, fb::CreateIfOptions(buffer, keep, divide));
    Expect(Typed(y, Type::INT32), {1}, {2 * value});
  }
  Check();
}

TEST_F(ControlTest, ABranchOnDataMustNotAssign) {
  const int value = w.Input({});
  Assign("a", value);
  const int branch = w.EndSubgraph({value});
  const int y = w.Apply("IF", {w.Input({}, Type::BOOL), w.Input({1})},
                        fb::CreateIfOptions(buffer, branch, branch));
  EXPECT_ERROR(ImportStatus(y), "a branch that changes a variable");
}

TEST_F(ControlTest, UnsupportedOperatorsAreFoundInSubgraphs) {
  const auto options =
      fb::CreateCompositeOptionsDirect(buffer, "any", UnarySubgraph("LSH_PROJECTION"));
  EXPECT_ERROR(ImportStatus(w.Apply("STABLEHLO_COMPOSITE", {w.Input({1})}, options)),
               "LSH_PROJECTION: node 0 (t1) of subgraph 1");
}

TEST_F(ControlTest, RecursionIsRefused) {
  const auto options = fb::CreateCompositeOptionsDirect(buffer, "itself", 0);
  EXPECT_ERROR(ImportStatus(w.Apply("STABLEHLO_COMPOSITE", {w.Input({1})}, options)),
               "must not recurse");
}

TEST_F(ControlTest, VariablesAreInitializedOnceAndKeepTheirValues) {
  const auto [before, after] = RunningSums();
  Expect(before, {1}, {14});
  Expect(after, {1}, {121});
  Check(/*runs=*/3);
}

TEST_F(ControlTest, ACutKeepsTheAssignmentsThatFollowIt) {
  const int before = RunningSums().first;
  Expect(before, {1}, {7});
  Check(/*runs=*/2, {.outputs = {w.tensor(before).name}});
}

}  // namespace
}  // namespace kiln::tflite
