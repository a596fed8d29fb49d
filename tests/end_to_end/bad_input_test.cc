// Bad input gets one message that names the cause.

#include "client/cli/io/npy.h"
#include "tests/end_to_end/models.h"
#include "tests/end_to_end/programs.h"

namespace kiln {
namespace {

class BadInputTest : public ProgramTest {
 protected:
  void SetUp() override { WriteModel(ConvolutionalModel(), kConvolutionalInput); }

  void ExpectRunFailure(const std::string& arguments, std::initializer_list<std::string> causes) {
    ExpectFailure("kiln run --output-dir out " + arguments, causes);
    EXPECT_FALSE(Exists("out"));
  }
};

TEST_F(BadInputTest, MissingTruncatedOrForeignModel) {
  Write("cut.tflite", Read("model.tflite").substr(0, 700));
  Write("page.onnx", "<!DOCTYPE html><html>Not Found</html>");
  Write("empty.tflite", "");
  ExpectRunFailure("-i input.npy absent.tflite", {"absent.tflite", "No such file"});
  ExpectRunFailure("-i input.npy cut.tflite", {"cut.tflite", "truncated"});
  ExpectRunFailure("-i input.npy page.onnx", {"page.onnx", "not a .tflite or .onnx"});
  ExpectRunFailure("-i input.npy empty.tflite", {"is empty"});
  ExpectRunFailure("-i input.npy resnet:v2", {"resnet:v2", "--server"});
}

TEST_F(BadInputTest, TruncatedDamagedOrForeignPlan) {
  Succeed("kiln compile model.tflite -o good.kplan");
  std::string plan = Read("good.kplan");
  Write("cut.kplan", plan.substr(0, plan.size() / 2));
  plan.back() ^= 1;
  Write("flipped.kplan", plan);
  Write("foreign.kplan", Read("input.npy"));
  ExpectRunFailure("-i input.npy cut.kplan", {"cut.kplan", "truncated"});
  Write("empty.kplan", "");
  ExpectRunFailure("-i input.npy empty.kplan", {"not a Kiln plan"});
  ExpectRunFailure("-i input.npy absent.kplan", {"absent.kplan", "No such file"});
  ExpectRunFailure("-i input.npy flipped.kplan", {"damaged"});
  ExpectRunFailure("-i input.npy foreign.kplan", {"not a Kiln plan"});
  ExpectRunFailure("-i input.npy good.kplan --precision f16", {"compiled for f32"});
  ExpectFailure("kiln tune good.kplan", {"cannot be tuned"});
}

TEST_F(BadInputTest, PlanForAnotherGpu) {
  Succeed("kiln compile model.tflite --gpu adreno-650 -o adreno.kplan");
  ExpectRunFailure("-i input.npy adreno.kplan", {"compiled for", "Adreno"});
  Succeed("kiln compile model.tflite --gpu minimum -o gl.kplan");
  ExpectRunFailure("-i input.npy gl.kplan --backend cl", {"compiled for", "OpenGL ES"});
}

TEST_F(BadInputTest, WrongInputs) {
  Write("planes.npy", EncodeNpy(Noise({1, 3, 13, 11})));
  Write("bytes.npy", EncodeNpy(Tensor::Zeros(DataType::kUint8, kConvolutionalInput)));
  Write("cut.npy", Read("input.npy").substr(0, 200));
  ExpectRunFailure("model.tflite -i planes.npy",
                   {"planes.npy", "[1, 3, 13, 11]", "[1, 13, 11, 3]"});
  ExpectRunFailure("model.tflite -i bytes.npy", {"uint8", "float32"});
  ExpectRunFailure("model.tflite -i cut.npy", {"cut.npy", "truncated"});
  ExpectRunFailure("model.tflite -i model.tflite", {"not a .npy, PNG or JPEG"});
  ExpectRunFailure("model.tflite", {"takes 1 input", "gives 0"});
  ExpectRunFailure("model.tflite -i input.npy -i input.npy", {"takes 1 input", "gives 2"});
}

TEST_F(BadInputTest, WrongShapesAndOutputs) {
  ExpectFailure("kiln bench model.tflite --shape 1,2", {"[1, 2]", "[1, 13, 11, 3]"});
  ExpectFailure("kiln bench model.tflite --shape nose=1,2", {"nose"});
  ExpectFailure("kiln bench model.tflite --outputs tail", {"tail"});
}

TEST_F(BadInputTest, UnsupportedOperatorsAreListedTogetherWithTheirNodes) {
  WriteModel(UnsupportedModel(), {4});
  ExpectRunFailure("model.tflite -i input.npy", {"Frobnicate: node 1", "Twiddle: node 2"});
}

TEST_F(BadInputTest, NoDriverOrNoSuchDevice) {
  ExpectFailure(
      "mkdir none; OCL_ICD_VENDORS=./none __EGL_VENDOR_LIBRARY_DIRS=./none VK_ICD_FILENAMES=none "
      "kiln info",
      {"no GPU driver", "OpenCL", "OpenGL ES", "Vulkan"});
  ExpectFailure("kiln info --device Voodoo2", {"Voodoo2", "the devices are"});
}

TEST_F(BadInputTest, BadGpuInfo) {
  Write("gpu.json", R"({"backend": "cl", "limits": {"groupsize": 64}})");
  const std::string compile = "kiln compile model.tflite -o a.kplan --gpu ";
  ExpectFailure(compile + "gpu.json", {"gpu.json", "groupsize"});
  ExpectFailure(compile + "adreno", {"adreno-650"});
  ExpectFailure(compile + "minimum --backend cl", {"--backend"});
  EXPECT_FALSE(Exists("a.kplan"));
}

TEST_F(BadInputTest, OutputThatCannotOrMustNotBeWritten) {
  ExpectFailure("kiln compile model.tflite --gpu minimum -o ./model.tflite", {"the model itself"});
  EXPECT_EQ(Read("model.tflite"), ConvolutionalModel());
  ExpectFailure("kiln compile model.tflite --gpu minimum -o input.npy/a.kplan", {"input.npy"});
  ExpectFailure("kiln check model.tflite >/dev/full", {"standard output"});
}

TEST_F(BadInputTest, UsageErrorsExitWithTwo) {
  const std::vector<std::pair<std::string, std::string>> causes = {
      {"kiln", "subcommand"},
      {"kiln fly", "fly"},
      {"kiln run model.tflite", "--output-dir"},
      {"kiln run model.tflite --outputdir out", "--outputdir"},
      {"kiln bench model.tflite --backend vulkan", "vulkan"},
      {"kiln bench model.tflite --runs 0", "--runs"},
      {"kiln bench model.tflite --shape 1,,2", "1,,2"},
      {"kiln tune model.tflite --budget nan", "--budget"},
      {"kiln bench model.tflite --cache-dir ''", "--cache-dir"},
      {"kiln-admin ls", "--server"}};
  for (const auto& [command, cause] : causes) {
    const Outcome outcome = Shell(command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.error, testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace kiln
