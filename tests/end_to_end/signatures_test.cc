// --signature, for model files, plan files and published names.

#include "client/cli/io/npy.h"
#include "compiler/import/tflite/model_writer.h"
#include "tests/end_to_end/programs.h"
#include "tests/service/models.h"

namespace kiln {
namespace {

class SignatureFlagTest : public ProgramTest {
 protected:
  void SetUp() override {
    WriteModel(SignaturesModel(), {1, kSignatureWidth});
    Write("zeros.npy", EncodeNpy(Tensor::Zeros(DataType::kFloat32, {3, kSignatureWidth})));
  }

  // The output is so many rows of the variable as it starts.
  void ExpectTotal(const std::string& command, int64_t rows) const {
    EXPECT_EQ(JsonField(Succeed(command + " --output-dir out --json"), "proven"), "true");
    const Tensor output = DecodeNpy(Read("out/output_0.npy")).value();
    EXPECT_EQ(output.shape, (Shape{rows, kSignatureWidth}));
    EXPECT_EQ(std::ranges::count(output.As<float>(), 100), rows * kSignatureWidth);
  }
};

TEST_F(SignatureFlagTest, ChoosesWhatRunsAndWhatShapesAreFor) {
  RunAndCompare("kiln run model.tflite");
  EXPECT_EQ(JsonField(RunAndCompare("kiln run model.tflite --signature add"), "plan_source"),
            "local_cache");
  ExpectTotal("kiln run model.tflite --signature read", 1);
  ExpectTotal("kiln run model.tflite --signature project --input zeros.npy", 3);
  Succeed("kiln compile model.tflite --signature project --shape 3,64 -o all.kplan");
  ExpectTotal("kiln run all.kplan --signature project --input zeros.npy", 3);
  RunAndCompare("kiln run all.kplan");
  EXPECT_EQ(JsonField(Succeed("kiln bench all.kplan --signature store --runs 2 --json"), "runs"),
            "2");
  EXPECT_THAT(Succeed("kiln profile all.kplan --signature read --runs 1"),
              testing::Not(testing::HasSubstr("FULLY_CONNECTED")));
  EXPECT_THAT(Succeed("kiln inspect all.kplan --signature project"),
              testing::AllOf(testing::HasSubstr("Frobnicate"), testing::HasSubstr("store"),
                             testing::HasSubstr("[3, 64]"), testing::HasSubstr("rows")));
  for (const std::string model : {"model.tflite", "all.kplan"}) {
    ExpectFailure("kiln bench " + model + " --signature broken", {"'broken'", "Frobnicate"});
    ExpectFailure("kiln bench " + model + " --signature other", {"'other'", "'add', 'project'"});
  }
}

TEST_F(SignatureFlagTest, APublishedModelIsTunedWithAllItsSignatures) {
  StartServer();
  Succeed("kiln-admin --server $SERVER publish model.tflite many");
  const std::string published = " many --server $SERVER --backend gl";
  const std::string report = Succeed("kiln tune --candidates 2 --json" + published);
  EXPECT_NE(JsonField(report, "kernels_measured"), "0");
  EXPECT_THAT(report, testing::AllOf(testing::HasSubstr("\"rejected\": []"),
                                     testing::HasSubstr("new_plan_us")));
  RunAndCompare("kiln run" + published);
  ExpectTotal("kiln run --signature read" + published, 1);
  ExpectTotal("kiln run --signature project --input zeros.npy" + published, 3);
}

TEST_F(SignatureFlagTest, ALaterSignatureRunsThoughTheFirstIsUnsupported) {
  tflite::ModelWriter w;
  const int sum = w.Apply("ADD", {w.Input({3, kSignatureWidth}), w.Floats({1}, {100})});
  w.AddSignature("plain", w.EndSubgraph({sum}));
  Write("odd.tflite", w.Finish({w.Apply("custom:Frobnicate", {w.Input({4})})}));
  ExpectFailure("kiln bench odd.tflite", {"Frobnicate"});
  ExpectTotal("kiln run odd.tflite --signature plain --input zeros.npy", 3);
  Succeed("kiln compile odd.tflite --signature plain -o odd.kplan");
  ExpectTotal("kiln run odd.kplan --signature plain --input zeros.npy", 3);
  ExpectFailure("kiln bench odd.kplan", {"Frobnicate"});
}

}  // namespace
}  // namespace kiln
