// What a file says of its inputs' and outputs' values.

#include <random>

#include "compiler/import/tflite/metadata_generated.h"
#include "compiler/import/tflite/testing.h"

namespace kiln::tflite {
namespace {

std::string LittleEndian(size_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> (8 * i));
  return text;
}

// An archive of one stored member, with offsets from its own start.
std::string ZipOf(const std::string& name, const std::string& text) {
  const std::string sizes = LittleEndian(text.size(), 4) + LittleEndian(text.size(), 4) +
                            LittleEndian(name.size(), 2) + LittleEndian(0, 2);
  const std::string member = "PK\3\4" + std::string(14, 0) + sizes + name + text;
  const std::string entry = "PK\1\2" + std::string(16, 0) + sizes + std::string(14, 0) + name;
  return member + entry + "PK\5\6" + std::string(8, 0) + LittleEndian(entry.size(), 4) +
         LittleEndian(member.size(), 4) + LittleEndian(0, 2);
}

class MetadataTest : public ImportedModelTest {
 protected:
  std::string Classifier() {
    flatbuffers::FlatBufferBuilder b;
    const std::vector<float> mean = {127.5};
    const std::vector<float> deviation = {64};
    const auto normalization = meta::CreateNormalizationDirect(b, &mean, &deviation);
    const std::vector steps = {
        meta::CreateStep(b, meta::Process::Normalization, normalization.Union())};
    const std::vector files = {
        meta::CreateFileDirect(b, "labels.txt", meta::FileKind::AXIS_LABELS)};
    const std::vector inputs = {meta::CreateTensorDirect(b, &steps)};
    const std::vector outputs = {meta::CreateTensorDirect(b, nullptr, &files)};
    const std::vector subgraphs = {meta::CreateSubgraphDirect(b, &inputs, &outputs)};
    meta::FinishModelBuffer(b, meta::CreateModelDirect(b, &subgraphs));
    w.AddMetadata("TFLITE_METADATA", {b.GetBufferPointer(), b.GetBufferPointer() + b.GetSize()});
    const int scores = Quantized(w.Apply("QUANTIZE", {w.Input({3})}), Type::INT8, {0.5}, -3);
    return w.Finish({scores}) + ZipOf("labels.txt", "\xef\xbb\xbfone cat\r\n\r\nhund\r\n");
  }
};

TEST_F(MetadataTest, GivesLabelsNormalisationAndSteps) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ImportTflite(Classifier(), {}));
  EXPECT_EQ(graph.inputs()[0].meaning, (TensorMeaning{.mean = {127.5}, .deviation = {64}}));
  EXPECT_EQ(graph.outputs()[0].meaning,
            (TensorMeaning{.scale = 0.5, .zero_point = -3, .labels = {"one cat", "", "hund"}}));
}

TEST_F(MetadataTest, ADamagedArchiveCostsAtMostTheLabels) {
  const std::string file = Classifier();
  const size_t archive = file.rfind("PK\3\4");
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = file.substr(0, file.size() - random() % 3);
    damaged[archive + random() % (damaged.size() - archive)] = static_cast<char>(random());
    ASSERT_OK_AND_ASSIGN(const Graph graph, ImportTflite(damaged, {}));
    EXPECT_EQ(graph.outputs()[0].meaning.scale, 0.5);
  }
}

}  // namespace
}  // namespace kiln::tflite
