// MediaPipe's transforms, and the format of their options.

#include <random>

#include "compiler/import/tflite/flex_options.h"
#include "compiler/import/tflite/testing.h"
#include "flatbuffers/flexbuffers.h"

namespace kiln::tflite {
namespace {

std::vector<uint8_t> CropOptions() {
  flexbuffers::Builder options;
  options.Map([&] {
    options.Int("left_rotation_idx", 0);
    options.Int("right_rotation_idx", 1);
    options.Int("output_width", 2);
    options.UInt("output_height", 1);
    options.Float("scale_x", 1.5);
    options.Double("scale_y", 1);
    options.TypedVector("subset_idxs", [&] {
      for (const int index : {0, 1, 2}) options.Int(index);
    });
    options.Vector("mixed", [&] {
      options.Int(-300);
      options.Bool(true);
    });
  });
  options.Finish();
  return options.GetBuffer();
}

std::string_view AsText(const std::vector<uint8_t>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

TEST(FlexOptionsTest, ReadsNumbersAndLists) {
  GraphBuilder b;
  const std::vector<uint8_t> bytes = CropOptions();
  FlexOptions options(b, AsText(bytes));
  EXPECT_EQ(options.Number("scale_x"), 1.5);
  EXPECT_EQ(options.Number("scale", 7), 7);
  EXPECT_EQ(options.IntList("mixed"), (Ints{-300, 1}));
  EXPECT_OK(b.status());
  options.Int("scale");
  EXPECT_ERROR(b.status(), "the option 'scale' is missing");
}

TEST(FlexOptionsTest, DamageIsAnErrorOrOtherNumbers) {
  std::mt19937 random(1);
  int errors = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<uint8_t> bytes = CropOptions();
    bytes[random() % bytes.size()] = static_cast<uint8_t>(random());
    if (trial % 4 == 0) bytes.resize(random() % bytes.size());
    bytes.shrink_to_fit();
    GraphBuilder b;
    EXPECT_LE(FlexOptions(b, AsText(bytes)).IntList("subset_idxs").size(), bytes.size());
    errors += b.ok() ? 0 : 1;
  }
  EXPECT_GT(errors, 500);
}

class TransformTest : public ImportedModelTest {
 protected:
  int Custom(const std::string& name, const std::vector<int32_t>& inputs, int version = 2) {
    return w.Apply("custom:" + name, inputs,
                   ModelWriter::Options::CustomBytes(CropOptions(), version));
  }
};

// The first two landmarks lie along y, so the crop's x runs that way, over 1.5 times their
// distance.
TEST_F(TransformTest, ACropFollowsItsLandmarks) {
  const int landmarks = Input({1, 3, 3}, {10, 20, 0, 10, 24, 0, 8, 22, 0});
  const int transform = Custom("Landmarks2TransformMatrix", {landmarks});
  Expect(transform, {1, 4, 4}, {0, -2, 0, 10, 3, 0, 0, 19, 0, 0, 1, 0, 0, 0, 0, 1});
  Expect(Custom("TransformLandmarks", {Input({1, 1, 3}, {2, 1, 5}), transform}), {1, 1, 3},
         {8, 25, 5});
  Check();
}

TEST_F(TransformTest, AnImageIsSampledAtCentresAndIsZeroPastThem) {
  const int transform = Input({1, 4, 4}, {1, 0, 0, 0.25, 0, 1, 0, 0.5, 0, 0, 1, 0, 0, 0, 0, 1});
  Expect(Custom("TransformTensorBilinear", {Counting({1, 2, 2, 1}), transform}), {1, 1, 2, 1},
         {2.25, 0});
  Check();
}

TEST_F(TransformTest, TheFirstVersionIsRefused) {
  EXPECT_ERROR(ImportStatus(Custom("Landmarks2TransformMatrix", {w.Input({1, 3, 3})}, 1)),
               "version 1 is not supported");
}

}  // namespace
}  // namespace kiln::tflite
