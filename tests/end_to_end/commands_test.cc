// Each command of `kiln`, without a server.

#include "client/cli/io/image.h"
#include "client/cli/io/npy.h"
#include "plan_format/plan/version.h"
#include "tests/end_to_end/models.h"
#include "tests/end_to_end/programs.h"

namespace kiln {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

using CommandsTest = ProgramTest;

TEST_F(CommandsTest, CompilesWithoutADriverWhatTheDeviceThenRuns) {
  WriteModel(ConvolutionalModel(), kConvolutionalInput);
  for (const std::string backend : {"cl", "gl", "vk"}) {
    Succeed("kiln info --json --backend " + backend + " >gpu.json");
    Succeed(
        "OCL_ICD_VENDORS=none __EGL_VENDOR_LIBRARY_FILENAMES=none VK_ICD_FILENAMES=none "
        "kiln compile model.tflite --gpu gpu.json -o 'my model.kplan'");
    const std::string report = RunAndCompare("kiln run 'my model.kplan'");
    EXPECT_EQ(JsonField(report, "backend"), backend);
    EXPECT_EQ(JsonField(report, "proven"), "true");
    EXPECT_EQ(JsonField(report, "device"), JsonField(Read("gpu.json"), "name"));
  }
}

TEST_F(CommandsTest, InputsBindDynamicDimensionsAsShapeFlagsDo) {
  WriteModel(IncrementModel({-1, -1}), {3, 5});
  EXPECT_EQ(JsonField(RunAndCompare("kiln run model.tflite"), "plan_source"), "compiled");
  for (const std::string shape : {"3,5", "x=3x5", "0=3,5"}) {
    const std::string report =
        Succeed("kiln bench --runs 1 --json --shape " + shape + " model.tflite");
    EXPECT_EQ(JsonField(report, "plan_source"), "local_cache") << shape;
  }
}

TEST_F(CommandsTest, AnInputMayBeNamed) {
  WriteModel(IncrementModel({2}), {2});
  Succeed("kiln run model.tflite --input x=input.npy --output-dir out");
  ExpectFailure("kiln run model.tflite --input y=input.npy --output-dir out", {"y=input.npy"});
}

TEST_F(CommandsTest, BothProgramsTellTheirVersion) {
  EXPECT_EQ(Succeed("kiln --version"), std::string("kiln ") + kVersion + "\n");
  EXPECT_EQ(Succeed("kiln-admin --version"), std::string("kiln-admin ") + kVersion + "\n");
}

TEST_F(CommandsTest, ConvertsFloat64) {
  Write("model.tflite", IncrementModel({2, 3}));
  Write("input.npy", EncodeNpy(*Convert(Noise({2, 3}), DataType::kFloat64)));
  RunAndCompare("kiln run model.tflite");
}

TEST_F(CommandsTest, TakesAndWritesPictures) {
  const Tensor picture{DataType::kUint8, {2, 2, 1}, {0, 50, 200, 255}};
  Write("model.tflite", IncrementModel({1, 2, 2, 1}));
  Write("in.png", *EncodePng(picture));
  Succeed("kiln run model.tflite --input in.png --mean 1 --png --output-dir out");
  ASSERT_OK_AND_ASSIGN(const Tensor result,
                       DecodeImage(Read("out/output_0.png"), picture.type, picture.shape));
  EXPECT_EQ(result, picture);
}

TEST_F(CommandsTest, OutputsFlagStopsBeforeUnsupportedOperators) {
  WriteModel(UnsupportedModel(), {4});
  Succeed("kiln run model.tflite --outputs magnitude --input input.npy --output-dir out");
  Tensor expected = Noise({4});
  for (float& value : expected.As<float>()) value = std::abs(value);
  EXPECT_EQ(Read("out/output_0.npy"), EncodeNpy(expected));
}

TEST_F(CommandsTest, BenchReportsEveryPromisedField) {
  WriteModel(ConvolutionalModel(), kConvolutionalInput);
  const std::string report = Succeed("kiln bench model.tflite --runs 7 --warmup 0 --json");
  EXPECT_NE(JsonField(report, "device"), "");
  EXPECT_EQ(JsonField(report, "plan_source"), "compiled");
  EXPECT_EQ(JsonField(report, "runs"), "7");
  EXPECT_EQ(JsonField(report, "tuned_kernels"), "0");
  for (const char* key : {"kernels", "latency_us", "launch_floor_us", "fetch_ms", "load_ms",
                          "first_result_ms", "arena_bytes", "io_bytes", "plan_bytes"}) {
    EXPECT_GT(std::atof(JsonField(report, key).c_str()), 0) << key;
  }
}

TEST_F(CommandsTest, ProfileTimesOperationsAndWritesATrace) {
  WriteModel(ConvolutionalModel(), kConvolutionalInput);
  for (const std::string backend : {"cl", "gl", "vk"}) {
    const std::string report = Succeed(
        "kiln profile model.tflite --runs 3 --trace trace.json --json --backend " + backend);
    EXPECT_THAT(report,
                AllOf(HasSubstr("SOFTMAX"), HasSubstr("gflop_per_s"), HasSubstr("gb_per_s")));
    const double time_us = std::atof(JsonField(report, "time_us").c_str());
    EXPECT_GT(time_us, 0);
    EXPECT_NEAR(std::atof(JsonField(Read("trace.json"), "dur").c_str()), time_us, 0.002);
  }
}

TEST_F(CommandsTest, AModelThatRefusesNoiseIsStillProvenTimedAndTuned) {
  WriteModel(LookupModel(), {4});
  const std::string common = " model.tflite --backend gl --json";
  EXPECT_EQ(JsonField(Succeed("kiln bench --runs 2" + common), "proven"), "true");
  EXPECT_THAT(Succeed("kiln profile --runs 2" + common), HasSubstr("GATHER"));
  EXPECT_THAT(Succeed("kiln tune --candidates 2" + common),
              AllOf(HasSubstr("\"rejected\": []"), HasSubstr("new_plan_us")));
  ExpectFailure("kiln bench --input input.npy" + common, {"GATHER"});

  Tensor valid = Noise({4});
  for (float& value : valid.As<float>()) value = 105 + 4 * value;
  Write("input.npy", EncodeNpy(valid));
  RunAndCompare("kiln run model.tflite --backend gl");
}

TEST_F(CommandsTest, InspectShowsOperationsAndSource) {
  WriteModel(ConvolutionalModel(), kConvolutionalInput);
  EXPECT_THAT(Succeed("kiln inspect model.tflite --gpu mali-g610"),
              AllOf(HasSubstr("Mali-G610"), HasSubstr("[1, 13, 11, 3]"), HasSubstr("SOFTMAX")));
  EXPECT_THAT(Succeed("kiln inspect model.tflite --gpu minimum --source"),
              HasSubstr("#version 310 es"));
}

TEST_F(CommandsTest, CheckCompilesForEveryProfile) {
  WriteModel(WideModel(), kWideInput);
  EXPECT_THAT(Succeed("kiln check model.tflite --input input.npy"),
              AllOf(ContainsRegex("adreno-650 +cl +yes"), ContainsRegex("minimum +gl +yes"),
                    ContainsRegex("within_f16_range +yes")));
}

TEST_F(CommandsTest, CheckListsEveryBlocker) {
  WriteModel(UnsupportedModel(), {4});
  const Outcome outcome = Shell("kiln check model.tflite");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(ContainsRegex("minimum +gl +no"), HasSubstr("Frobnicate"),
                                 HasSubstr("Twiddle")));
}

TEST_F(CommandsTest, CheckNamesTheLayerThatLeavesTheHalfRange) {
  WriteModel(OverflowingModel(), {4});
  EXPECT_THAT(
      Succeed("kiln check model.tflite --gpu minimum --input input.npy"),
      AllOf(ContainsRegex("within_f16_range +no"), HasSubstr("MUL"), Not(HasSubstr("DIV"))));
}

TEST_F(CommandsTest, ImportedRecordsSpareAnotherDeviceTheMeasuring) {
  WriteModel(ConvolutionalModel(), kConvolutionalInput);
  const std::string tune = "kiln tune model.tflite --backend gl --candidates 2 --json";
  EXPECT_NE(JsonField(Succeed(tune), "kernels_measured"), "0");
  Succeed("kiln records export >records.txt && kiln records import records.txt --cache-dir other");
  EXPECT_EQ(Succeed("kiln records export --cache-dir other"), Read("records.txt"));
  EXPECT_EQ(JsonField(Succeed(tune + " --cache-dir other"), "kernels_measured"), "0");
}

}  // namespace
}  // namespace kiln
