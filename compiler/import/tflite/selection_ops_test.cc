// Ranking, scattering and detection.

#include <cmath>

#include "compiler/import/tflite/testing.h"
#include "flatbuffers/flexbuffers.h"

namespace kiln::tflite {
namespace {

class SelectionOpsTest : public ImportedModelTest {
 protected:
  std::vector<int32_t> ApplyMany(const std::string& name, const std::vector<int32_t>& inputs,
                                 const std::vector<Type>& types,
                                 const ModelWriter::Options& options = {}) {
    std::vector<int32_t> outputs;
    outputs.reserve(types.size());
    for (const Type type : types) outputs.push_back(w.Add({.type = type}));
    w.AddOperator(name, inputs, outputs, options);
    return outputs;
  }

  // Boxes 0 and 1 overlap by a half, and box 2 lies apart.
  std::vector<int32_t> SuppressThree(float overlap, float sigma) {
    const int boxes = Input({3, 4}, {0, 0, 1, 2, 1, 1, 0, 0, 5, 5, 6, 6});
    return ApplyMany("NON_MAX_SUPPRESSION_V5",
                     {boxes, Input({3}, {0.9, 0.8, 0.5}), w.Int32s({}, {4}),
                      w.Floats({}, {overlap}), w.Floats({}, {0.1}), w.Floats({}, {sigma})},
                     {Type::INT32, Type::FLOAT32, Type::INT32});
  }

  // Anchors 0 and 1 give nearly one box. The first class is the background.
  std::vector<int32_t> Detect(bool is_regular) {
    flexbuffers::Builder options;
    options.Map([&] {
      options.Int("max_detections", 3);
      options.Int("max_classes_per_detection", 1);
      options.Int("num_classes", 2);
      options.Bool("use_regular_nms", is_regular);
      options.Float("nms_score_threshold", 0.25);
      options.Float("nms_iou_threshold", 0.5);
      for (const char* name : {"y_scale", "x_scale"}) options.Float(name, 10);
      for (const char* name : {"h_scale", "w_scale"}) options.Float(name, 5);
    });
    options.Finish();
    const int moves = Input({1, 3, 4}, {0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 5 * std::log(2.0F), 0});
    const int scores = Input({1, 3, 3}, {1, 0.9, 0.1, 1, 0.8, 0.7, 1, 0.2, 0.25});
    const int anchors = w.Floats({3, 4}, {0.5, 0.5, 1, 1, 0.5, 0.5, 1, 1, 5, 5, 1, 1});
    return ApplyMany("custom:TFLite_Detection_PostProcess", {moves, scores, anchors},
                     std::vector(4, Type::FLOAT32),
                     ModelWriter::Options::CustomBytes(options.GetBuffer(), 1));
  }
};

TEST_F(SelectionOpsTest, TopKAndUnique) {
  const int x = Input({6}, {3, 7, 3, -1, 7, 7});
  const auto top = ApplyMany("TOPK_V2", {x, w.Int32s({}, {4})}, {Type::FLOAT32, Type::INT32});
  Expect(top[0], {4}, {7, 7, 7, 3});
  Expect(top[1], {4}, {1, 4, 5, 0});
  const int y = w.Apply("SLICE", {x, w.Vector({0}), w.Vector({6})});
  const auto unique = ApplyMany("UNIQUE", {y}, {Type::FLOAT32, Type::INT32});
  Expect(unique[0], {3}, {3, 7, -1});
  Expect(unique[1], {6}, {0, 1, 0, 2, 1, 1});
  Check();
}

TEST_F(SelectionOpsTest, WhereDecidesTheShapesThatFollow) {
  const int x = Input({2, 3}, {0, 5, 0, 6, 7, 0});
  const int places = Typed(w.Apply("WHERE", {x}), Type::INT64);
  const int picked = w.Apply("GATHER_ND", {x, places});
  Expect(places, {3, 2}, {0, 1, 1, 0, 1, 1});
  Expect(w.Apply("MEAN", {picked, w.Vector({0})}), {}, {6});
  Expect(Typed(w.Apply("SHAPE", {picked}), Type::INT32), {1}, {3});
  Check();
}

TEST_F(SelectionOpsTest, ScattersAddUp) {
  const int updates = Counting({3, 2});
  Expect(w.Apply("SCATTER_ND", {Input({3, 1}, {2, 0, 2}, Type::INT32), updates, w.Vector({3, 2})}),
         {3, 2}, {3, 4, 0, 0, 6, 8});
  const int ids = Input({3}, {1, -1, 1}, Type::INT32);
  Expect(w.Apply("UNSORTED_SEGMENT_PROD", {updates, ids, w.Vector({2})}), {2, 2}, {1, 1, 5, 12});
  Check();
}

TEST_F(SelectionOpsTest, SegmentsEndAtTheLast) {
  const int updates = Counting({3, 2});
  Expect(w.Apply("SEGMENT_SUM", {updates, Input({3}, {0, 0, 1}, Type::INT32)}), {2, 2},
         {4, 6, 5, 6});
  Check();
}

TEST_F(SelectionOpsTest, AnOverlapAtTheThresholdSuppresses) {
  const auto outputs = SuppressThree(0.5, 0);
  Expect(outputs[0], {4}, {0, 2, 0, 0});
  Expect(outputs[1], {4}, {0.9, 0.5, 0, 0});
  Expect(outputs[2], {}, {2});
  Check();
}

TEST_F(SelectionOpsTest, SoftSuppressionLowersScores) {
  const auto outputs = SuppressThree(1, 0.125);
  Expect(outputs[0], {4}, {0, 2, 1, 0});
  Expect(outputs[1], {4}, {0.9, 0.5, 0.8F * std::exp(-1.0F), 0});
  Check();
}

TEST_F(SelectionOpsTest, DetectionsByBestClass) {
  const auto outputs = Detect(/*is_regular=*/false);
  Expect(outputs[0], {1, 3, 4}, {0, 0, 1, 1, 4, 4.5, 6, 5.5, 0, 0, 0, 0});
  Expect(outputs[1], {1, 3}, {0, 1, 0});
  Expect(outputs[2], {1, 3}, {0.9, 0.25, 0});
  Expect(outputs[3], {1}, {2});
  Check();
}

TEST_F(SelectionOpsTest, DetectionsByClass) {
  const auto outputs = Detect(/*is_regular=*/true);
  Expect(outputs[0], {1, 3, 4}, {0, 0, 1, 1, 0, 0.1, 1, 1.1, 4, 4.5, 6, 5.5});
  Expect(outputs[1], {1, 3}, {0, 1, 1});
  Expect(outputs[2], {1, 3}, {0.9, 0.7, 0.25});
  Expect(outputs[3], {1}, {3});
  Check();
}

}  // namespace
}  // namespace kiln::tflite
