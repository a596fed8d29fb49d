// `kiln` and `kiln-admin` against a real kiln-server.

#include "client/cli/io/npy.h"
#include "tests/end_to_end/models.h"
#include "tests/end_to_end/programs.h"
#include "tests/language/tiny_models.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class ServerTest : public ProgramTest {
 protected:
  void SetUp() override {
    WriteModel(ConvolutionalModel(), kConvolutionalInput);
    StartServer();
  }

  std::string Admin(const std::string& arguments) const {
    return Succeed("kiln-admin --server $SERVER " + arguments);
  }

  // Runs the published model as the device with this cache folder.
  std::string PlanSourceOf(const std::string& device) const {
    return JsonField(RunAndCompare("kiln run net:v1 --server $SERVER --cache-dir " + device),
                     "plan_source");
  }
};

TEST_F(ServerTest, RunsAModelFileOnEveryBackEndAtBothPrecisions) {
  for (const std::string backend : {"cl", "gl", "vk"}) {
    const std::string run = "kiln run model.tflite --server $SERVER --backend " + backend;
    EXPECT_EQ(JsonField(RunAndCompare(run), "backend"), backend);
    EXPECT_EQ(JsonField(RunAndCompare(run + " --precision f16", 2e-2), "precision"), "f16");
  }
  EXPECT_EQ(JsonField(Admin("stats --json"), "compiles"), "6");
}

TEST_F(ServerTest, PlansOutliveARestartAndAnOutage) {
  Admin("publish model.tflite net:v1");
  EXPECT_EQ(PlanSourceOf("first"), "compiled");
  StopServer();
  EXPECT_EQ(PlanSourceOf("first"), "local_cache");
  ExpectFailure("kiln bench net:v1 --server $SERVER --cache-dir second", {"127.0.0.1:"});
  ExpectFailure("kiln-admin --server $SERVER ls", {"127.0.0.1:"});
  StartServer();
  EXPECT_EQ(PlanSourceOf("second"), "server_cache");
  EXPECT_EQ(PlanSourceOf("second"), "local_cache");
}

TEST_F(ServerTest, RecordsGoFromALocalCacheToTheServerAndBack) {
  Succeed("kiln tune model.tflite --backend gl --candidates 2 && kiln records export >records.txt");
  Admin("records import records.txt");
  EXPECT_EQ(Admin("records export"), Read("records.txt"));
}

TEST_F(ServerTest, TheNextDeviceGetsATunedPlanWithoutMeasuring) {
  const std::string common = " model.tflite --server $SERVER --backend gl --json";
  const Outcome first = Shell("kiln tune --candidates 3" + common);
  ASSERT_EQ(first.status, 0) << first.error;
  EXPECT_THAT(first.error, HasSubstr("[####"));
  EXPECT_THAT(first.out, HasSubstr("\"rejected\": []"));

  // Whether a tuned plan replaces an older one depends on timing, so leave no older one.
  Admin("plans rm " + JsonField(Admin("plans ls --json"), "digest"));
  EXPECT_NE(JsonField(Succeed("kiln bench --runs 1 --cache-dir next" + common), "tuned_kernels"),
            "0");
  EXPECT_EQ(
      JsonField(Succeed("kiln tune --candidates 3 --cache-dir next" + common), "kernels_measured"),
      "0");
  RunAndCompare("kiln run model.tflite --server $SERVER --backend gl --cache-dir next");
}

TEST_F(ServerTest, ALanguageModelIsPublishedProvenAndTuned) {
  Write("llama.onnx", FusedLlama{.layers = 1, .positions = 16}.Bytes());
  Admin("publish llama.onnx chat:v1");
  const std::string common = " chat:v1 --server $SERVER --backend vk --context 12 --json";
  const auto generate = [&] {
    const std::string printed = Succeed("kiln generate --tokens 5,6,7 --count 8" + common);
    EXPECT_EQ(JsonField(printed, "proven"), "true");
    EXPECT_EQ(JsonField(printed, "context"), "12");
    return printed.substr(printed.find("\"tokens\""));
  };
  const std::string tokens = generate();
  EXPECT_THAT(Succeed("kiln tune --candidates 2 --budget 5" + common),
              HasSubstr("\"rejected\": []"));
  EXPECT_EQ(generate(), tokens);
  ExpectFailure("kiln generate --tokens 5,6,7 --count 11" + common, {"the context holds 12"});

  Write("gpu.json", Succeed("kiln info --backend vk --json"));
  Admin("bundle chat:v1 --gpu gpu.json --context 8 --cache int8 -o chat.bundle");
  const std::string offline = Succeed(
      "kiln generate chat:v1 --bundle chat.bundle --cache-dir other --backend vk --context 8 "
      "--cache int8 --tokens 5 --count 2 --json");
  EXPECT_EQ(JsonField(offline, "context"), "8");
}

TEST_F(ServerTest, ADecoderIsPublishedWithTheShapeOfItsEncodersResult) {
  Write("decoder.onnx", MergedDecoder());
  Admin("publish decoder.onnx --shape encoder_hidden_states=1,7,16");
  Succeed("kiln compile decoder --server $SERVER --gpu minimum -o decoder.kplan");
  EXPECT_THAT(Succeed("kiln inspect decoder.kplan --signature begin"), HasSubstr("[1, 7, 16]"));
}

TEST_F(ServerTest, ADecoderThatIsPublishedWithoutAShapeTakesEachDevicesOwn) {
  Write("decoder.onnx", MergedDecoder());
  Admin("publish decoder.onnx");
  const std::string compile =
      "kiln compile decoder --server $SERVER --gpu minimum -o decoder.kplan";
  ExpectFailure(compile, {"encoder_hidden_states", "--shape"});
  Succeed(compile + " --shape encoder_hidden_states=1,5,16");
  EXPECT_THAT(Succeed("kiln inspect decoder.kplan --signature begin"), HasSubstr("[1, 5, 16]"));
}

TEST_F(ServerTest, PublishesListsAndRemoves) {
  EXPECT_EQ(JsonField(Admin("publish model.tflite --json"), "name"), "model:latest");
  Succeed("kiln compile model --server $SERVER --gpu adreno-650 -o a.kplan");
  EXPECT_THAT(Admin("ls"), testing::AllOf(HasSubstr("model:latest"), HasSubstr("Adreno")));
  Admin("rm model");
  EXPECT_THAT(Admin("ls"), Not(HasSubstr("model:latest")));
  ExpectFailure("kiln bench model --server $SERVER", {"model:latest"});
  ExpectFailure("kiln-admin --server $SERVER rm model", {"model:latest"});
  ExpectFailure("kiln-admin --server $SERVER plans rm ''", {"no plan"});
}

TEST_F(ServerTest, APublishedCutServesEveryLoadAndIsPartOfTheVersion) {
  Write("odd.tflite", UnsupportedModel());
  EXPECT_EQ(JsonField(Admin("publish odd.tflite --outputs magnitude --json"), "version"), "1");
  EXPECT_EQ(JsonField(Admin("publish odd.tflite --outputs magnitude --json"), "version"), "1");
  Write("x.npy", EncodeNpy(Noise({4})));
  EXPECT_THAT(Succeed("kiln run odd --server $SERVER --input x.npy --output-dir out"),
              HasSubstr("magnitude"));
  ExpectFailure("kiln-admin --server $SERVER publish odd.tflite --outputs typo", {"'typo'"});
  ExpectFailure("kiln-admin --server $SERVER publish odd.tflite --outputs t0",
                {"--allow-signature-change"});
}

TEST_F(ServerTest, APublishedShapeServesALoadThatGivesNone) {
  Write("open.tflite", IncrementModel({-1, -1}));
  Admin("publish open.tflite --shape 3,5");
  Succeed("kiln compile open --server $SERVER --backend gl -o open.kplan");
  EXPECT_THAT(Succeed("kiln inspect open.kplan"), HasSubstr("3, 5"));
  EXPECT_EQ(JsonField(Admin("publish open.tflite --shape 3,6 --json"), "version"), "2");
}

TEST_F(ServerTest, OnePublishedPlanServesEveryLengthOffline) {
  WriteModel(IncrementModel({-1, -1}), {2, 3});
  Succeed("kiln run model.tflite --backend gl --input input.npy --output-dir checked");
  Admin(
      "publish model.tflite open --shape ..4,..9 --check-input input.npy "
      "--check-output checked/output_0.npy");
  const std::string run = "kiln run open --server $SERVER --backend gl";
  EXPECT_EQ(JsonField(RunAndCompare(run), "proven"), "true");
  StopServer();
  for (const Shape& shape : {Shape{1, 1}, Shape{3, 7}, Shape{4, 9}}) {
    Write("input.npy", EncodeNpy(Noise(shape)));
    EXPECT_EQ(JsonField(RunAndCompare(run), "plan_source"), "local_cache");
  }
  ExpectFailure("kiln run model.tflite --shape ..4,..8 --input input.npy --output-dir out",
                {"is 9, but must be from 1 to its bound of 8"});
}

TEST_F(ServerTest, WithoutABoundALengthTakesABucketThatServesOthersOffline) {
  WriteModel(IncrementModel({1, -1}), {1, 37});
  Admin("publish model.tflite open");
  const std::string run = "kiln run open --server $SERVER --backend gl";
  RunAndCompare(run);
  StopServer();
  for (const int64_t length : {1, 20, 64}) {
    Write("input.npy", EncodeNpy(Noise({1, length})));
    EXPECT_EQ(JsonField(RunAndCompare(run), "plan_source"), "local_cache");
  }
  StartServer();
  Write("input.npy", EncodeNpy(Noise({1, 65})));
  RunAndCompare(run);
}

TEST_F(ServerTest, WarmAndBundleTakeShapes) {
  WriteModel(IncrementModel({1, -1}), {1, 37});
  Admin("publish model.tflite open");
  Write("gpu.json", Succeed("kiln info --backend gl --json"));
  Admin("warm open --gpu gpu.json --shape 1,37");
  const std::string fixed = "kiln run open --server $SERVER --backend gl --shape 1,37";
  EXPECT_EQ(JsonField(RunAndCompare(fixed), "plan_source"), "server_cache");
  ExpectFailure("kiln-admin --server $SERVER warm open --gpu gpu.json --shape 2,37", {"open"});
  Admin("bundle open --gpu gpu.json --shape 1,..256 -o open.bundle");
  StopServer();
  RunAndCompare("kiln run open --bundle open.bundle --backend gl --cache-dir other");
}

TEST_F(ServerTest, TheEnvironmentNamesTheServerForAllButFiles) {
  Succeed("KILN_SERVER=$SERVER kiln-admin publish model.tflite net");
  RunAndCompare("KILN_SERVER=$SERVER kiln run net");
  StopServer();
  RunAndCompare("KILN_SERVER=$SERVER kiln run model.tflite --cache-dir other");
}

TEST_F(ServerTest, RelaysWhyAModelIsRefused) {
  ExpectFailure("kiln-admin --server $SERVER publish input.npy", {"not a .tflite or .onnx"});
  Write("odd.tflite", UnsupportedModel());
  ExpectFailure("kiln bench odd.tflite --server $SERVER", {"Frobnicate", "Twiddle"});
}

}  // namespace
}  // namespace kiln
