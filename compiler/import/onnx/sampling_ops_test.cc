// Operators that read or add up windows of images and signals.
#include "compiler/import/onnx/testing.h"

namespace kiln::onnx {
namespace {

// Sampling a ramp gives the position. Image 1 is 100 more than image 0.
TEST(RoiAlign, ABinOfARampIsItsCentre) {
  std::vector<float> ramps;
  for (int i = 0; i < 2 * 8 * 10; ++i) {
    const int image = i / 80;
    ramps.push_back(static_cast<float>(100 * image + i % 10));
  }
  for (const int samples : {0, 2}) {
    TestModel model =
        TestModel().Floats("x", {2, 1, 8, 10}, ramps).Int64s("images", {3}, {0, 1, 1});
    model.Floats("boxes", {3, 4}, {2, 2, 18, 10, 4, 4, 6, 6, 40, 2, 50, 4});
    model.Node("RoiAlign", {"x", "boxes", "images"}, {"y"},
               {{"output_width", 2}, {"spatial_scale", 0.5F}, {"sampling_ratio", samples}});
    ExpectValues(model, "y", {3, 1, 1, 2}, {2.5, 6.5, 101.75, 102.25, 0, 0}, 1e-4F);
  }
}

// The bins cover between 2 and 3 cells each way, and hang over the edges.
TEST(RoiAlign, WithoutARatioABinHasASampleForEachCell) {
  TestModel model = TestModel().Noise("x", {1, 2, 5, 6}).Int64s("images", {2}, {0, 0});
  model.Floats("boxes", {2, 4}, {-2, -1.5, 3.9F, 2.6F, 3.3F, 1, 8, 7});
  for (const int samples : {0, 3}) {
    model.Node("RoiAlign", {"x", "boxes", "images"}, {std::to_string(samples)},
               {{"output_width", 2}, {"output_height", 2}, {"sampling_ratio", samples}});
  }
  ExpectAlike(model, "0", "3");
}

TEST(RoiAlign, TheLargestIsThatOfTheWeightedCells) {
  const auto pool = [](int image, int samples) {
    TestModel model = TestModel().Floats("x", {1, 1, 2, 2}, {4, 8, 12, 20});
    model.Floats("box", {1, 4}, {0, 0, 2, 2}).Int64s("image", {1}, {image});
    return model.Node("RoiAlign", {"x", "box", "image"}, {"y"},
                      {{"mode", "max"}, {"sampling_ratio", samples}});
  };
  ExpectValues(pool(0, 1), "y", {1, 1, 1, 1}, {5});
  EXPECT_ERROR(pool(1, 1).Import(), "a batch index is outside");
  EXPECT_ERROR(pool(0, 0).Import(), "without a sampling_ratio");
}

TEST(DeformConv, WithoutOffsetsIsAConvolution) {
  TestModel model = TestModel(19).Noise("x", {2, 4, 5, 4}).Noise("w", {6, 2, 3, 2}).Noise("b", {6});
  model.Floats("zeros", {2, 24, 3, 4}, std::vector<float>(576));
  std::vector<TestAttribute> window = {
      {"group", 2}, {"pads", Ints{1, 1, 1, 1}}, {"strides", Ints{2, 1}}, {"dilations", Ints{1, 2}}};
  model.Node("Conv", {"x", "w", "b"}, {"plain"}, window);
  window.push_back({"offset_group", 2});
  ExpectAlike(model.Node("DeformConv", {"x", "w", "zeros", "b"}, {"y"}, window), "y", "plain");
}

TEST(DeformConv, EachSetOfChannelsHasItsOwnOffsetsAndMask) {
  TestModel model = TestModel(19).Floats("x", {1, 2, 1, 2}, {2, 4, 100, 200});
  model.Floats("w", {1, 2, 1, 1}, {1, 1}).Floats("mask", {1, 2, 1, 2}, {1, 1, 1, 0.5});
  model.Floats("offsets", {1, 4, 1, 2}, {0, 0, 0.5, 0.5, 0, 0, 1, -1});
  model.Node("DeformConv", {"x", "w", "offsets", "", "mask"}, {"y"}, {{"offset_group", 2}});
  ExpectValues(model, "y", {1, 1, 1, 2}, {203, 52});
}

TEST(Col2Im, AddsWindowsThatOverlap) {
  TestModel model = TestModel(18).Floats("x", {1, 3, 2}, {1, 10, 2, 20, 3, 30});
  model.Int64s("five", {1}, {5}).Int64s("three", {1}, {3});
  model.Node("Col2Im", {"x", "five", "three"}, {"strided"}, {{"strides", Ints{2}}});
  model.Node("Col2Im", {"x", "five", "three"}, {"dilated"},
             {{"dilations", Ints{2}}, {"pads", Ints{1, 0}}});
  ExpectValues(model, "strided", {1, 1, 5}, {1, 2, 13, 20, 30});
  ExpectValues(model, "dilated", {1, 1, 5}, {10, 2, 20, 3, 30});
}

TEST(Stft, TransformsWindowedFrames) {
  TestModel model = TestModel().Floats("x", {1, 6, 1}, {1, 2, 3, 4, 5, 6}).Int64s("step", {}, {2});
  model.Int64s("size", {}, {4}).Node("HannWindow", {"size"}, {"window"});
  ExpectValues(model, "window", {4}, {0, 0.5, 1, 0.5});
  ExpectValues(model.Node("STFT", {"x", "step", "window"}, {"y"}), "y", {1, 2, 3, 2},
               {6, 0, -3, 1, 0, 0, 10, 0, -5, 1, 0, 0});
}

}  // namespace
}  // namespace kiln::onnx
