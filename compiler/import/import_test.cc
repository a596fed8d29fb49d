#include "compiler/import/import.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/str_split.h"
#include "compiler/graph/limits.h"
#include "compiler/import/input_shapes.h"
#include "compiler/import/onnx/onnx_importer.h"
#include "compiler/import/refusal.h"
#include "compiler/import/tflite/model_writer.h"
#include "compiler/import/tflite/tflite_importer.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

TEST(ImportTest, ATfliteFileIsToldByItsContents) {
  tflite::ModelWriter writer;
  const std::string file = writer.Finish({writer.Input({-1, 3}, tflite::fb::TensorType::UINT8)});
  ASSERT_OK_AND_ASSIGN(const std::vector<ModelInput> inputs, ListModelInputs(file));
  ASSERT_EQ(inputs.size(), 1);
  EXPECT_EQ(inputs[0].type, DataType::kUint8);
  EXPECT_EQ(inputs[0].shape, (Shape{-1, 3}));
  ASSERT_OK_AND_ASSIGN(const Graph graph, ImportModel(file, {}));
  EXPECT_EQ(graph[graph.outputs()[0].node].shape, (Shape{1, 3}));
  ASSERT_OK_AND_ASSIGN(const auto inlined, InlineExternalData(SharedBytes(file), {}));
  EXPECT_FALSE(inlined);
}

TEST(ImportTest, AnInputOfAnUnknownDtypeHidesNoOperator) {
  tflite::ModelWriter writer;
  const int text = writer.Input({1}, tflite::fb::TensorType::STRING);
  EXPECT_THAT(ListModelInputs(writer.Finish({writer.Apply("SKIP_GRAM", {text})})).status(),
              testing::AllOf(IsErrorWith("holds STRING"), IsErrorWith("SKIP_GRAM: node 0")));
}

TEST(ImportTest, OtherFilesAreRefused) {
  EXPECT_ERROR(ImportModel("", {}), "empty");
  EXPECT_ERROR(ImportModel("<html>Not Found</html>", {}), "not a .tflite or .onnx model");
  EXPECT_ERROR(ListModelInputs("\x89PNG\r\n\x1a\n"), "not a .tflite or .onnx model");
  EXPECT_ERROR(ImportModel("version https://git-lfs.github.com/spec/v1\noid sha256:", {}),
               "Git LFS");
  EXPECT_ERROR(ImportModel("PK\x03\x04 and more", {}), "zip archive");
}

TEST(BindInputShapesTest, InputsGoByNameOrPositionAndTheBatchIsOneByDefault) {
  const std::vector<ModelInput> inputs = {{.name = "a", .shape = {-1, 2}},
                                          {.name = "b", .shape = {1, -1}}};
  for (const char* key : {"b", "1"}) {
    ASSERT_OK_AND_ASSIGN(const BoundShapes bound, BindInputShapes(inputs, {{key, {1, 5}}}));
    EXPECT_OK(bound.unbound);
    EXPECT_EQ(bound.shapes, (std::vector<Shape>{{1, 2}, {1, 5}}));
  }
  ASSERT_OK_AND_ASSIGN(const BoundShapes open, BindInputShapes(inputs, {}));
  EXPECT_ERROR(open.unbound, "input 'b' has the dynamic shape [1, ?]; pass --shape");
  EXPECT_ERROR(BindInputShapes(inputs, {{"c", {1}}}), "the model has only 'a', 'b'");
  EXPECT_ERROR(BindInputShapes(inputs, {{"b", {1, 5}}, {"1", {1, 6}}}), "two different shapes");
}

TEST(RefusalTest, LongListsAreCounted) {
  Refusal refusal;
  EXPECT_OK(refusal.ToStatus());
  for (int node = 0; node < 11; ++node) {
    refusal.AddOperator("Unique", std::to_string(node));
    refusal.Add(absl::UnimplementedError(std::to_string(node)));
  }
  EXPECT_ERROR(refusal.ToStatus(), "Unique: nodes 0, 1, 2, 3, 4, 5, 6, 7 and 3 more");
  EXPECT_ERROR(refusal.ToStatus(), "\n7\nand 3 more nodes\n");
}

// What the tables under a heading of docs/operators.md have in backquotes, in order.
std::vector<std::string> QuotedInTables(const std::string& heading) {
  std::ifstream page("docs/operators.md");
  std::vector<std::string> quoted;
  bool inside = false;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with('#')) inside = line == heading;
    if (!inside || !line.starts_with('|')) continue;
    const std::vector<std::string> parts = absl::StrSplit(line, '`');
    for (size_t i = 1; i < parts.size(); i += 2) quoted.push_back(parts[i]);
  }
  return quoted;
}

std::vector<std::string> Sorted(std::vector<std::string> names) {
  std::ranges::sort(names);
  return names;
}

TEST(OperatorsPageTest, ListsExactlyTheImportersTables) {
  EXPECT_THAT(Sorted(QuotedInTables("## TFLite")),
              testing::ContainerEq(SupportedTfliteOperators()));
  std::vector<std::string> onnx = QuotedInTables("## ONNX");
  for (const std::string& name : QuotedInTables("### ONNX Runtime's operators")) {
    onnx.push_back("com.microsoft." + name);
  }
  EXPECT_THAT(Sorted(onnx), testing::ContainerEq(SupportedOnnxOperators()));
}

TEST(OperatorsPageTest, StatesTheCompilersLimits) {
  std::vector<std::string> limits;
  for (const int64_t limit :
       {kMaxModelBytes, kMaxNodes, kMaxSuppressedBoxes, int64_t{kMaxModelRank}, kMaxElements,
        kMaxScores, kMaxWeights, kMaxFoldedBytes, kMaxFoldingSteps, kMaxConstantBytes,
        kMaxWeightBytes}) {
    limits.push_back(std::to_string(limit));
  }
  EXPECT_EQ(QuotedInTables("## Limits"), limits);
}

}  // namespace
}  // namespace kiln
