// The boundary of the C API, and the C++ classes on it. tests/packages uses them on a real model.
#include <array>

#include "compiler/compiler.h"
#include "compiler/graph/interpreter.h"
#include "executor/api/boundary.h"
#include "kiln/executor.hpp"
#include "tests/library/fixture.h"

namespace kiln {
namespace {

int32_t CodeOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const sdk::Error& error) {
    return error.code();
  }
  return 0;
}

class CApiTest : public testing::Test {
 protected:
  std::string Build(const InferenceOptions& options) const {
    size_t size = 0;
    const auto* info = static_cast<const char*>(kiln_device_gpu_info(device_.get(), &size));
    return Compilation::Create(MaskNetwork(), DecodeGpuInfo({info, size}).value(), options)
        .value()
        .BuildPlan()
        .value();
  }

  const sdk::Device device_{{.backend = KILN_BACKEND_CL}};
};

TEST_F(CApiTest, APlanDescribesItsObjects) {
  const std::string file =
      Build({.input_formats = {{"0", {ObjectType::kClImage, DataType::kUint8, Layout::kHwdc4}}}});
  const sdk::Plan plan(file.data(), file.size());
  const kiln_tensor input = plan.inputs().at(0);
  EXPECT_STREQ(input.name, "picture");
  EXPECT_EQ(std::tuple(input.dtype, input.layout, input.object_type),
            std::tuple(KILN_UINT8, KILN_HWDC4, KILN_CL_IMAGE));
  EXPECT_EQ(Shape(input.shape, input.shape + input.rank), (Shape{1, 9, 7, 3}));
  EXPECT_EQ(std::tuple(input.bytes, input.width, input.height), std::tuple(252, 7, 9));
  EXPECT_EQ(kiln_plan_tensor(plan.get(), 2, 0), nullptr);
  EXPECT_EQ(CodeOf([&] { sdk::Plan(file.data(), file.size() - 1); }), KILN_DATA_LOSS);
}

TEST_F(CApiTest, ATensorIsFoundByItsName) {
  const std::string file = Build({});
  const sdk::Model model(sdk::Plan(file.data(), file.size()), &device_);
  EXPECT_EQ(model.InputIndex("picture"), 0);
  EXPECT_EQ(CodeOf([&] { model.OutputIndex("picture"); }), KILN_NOT_FOUND);
  EXPECT_EQ(CodeOf([&] { model.InputIndex(""); }), KILN_NOT_FOUND);
}

TEST_F(CApiTest, AModelOutlivesItsPlanAndRuns) {
  auto file = std::make_unique<std::string>(Build({}));
  sdk::Model model(sdk::Plan(file->data(), file->size()), &device_);
  file.reset();
  const Tensor picture = Noise({1, 9, 7, 3}, 1);
  Tensor mask = Tensor::Zeros(DataType::kFloat32, {1, 9, 7, 1});
  EXPECT_EQ(CodeOf([&] { model.Run(); }), KILN_FAILED_PRECONDITION);
  EXPECT_EQ(CodeOf([&] { model.BindInput(0, {KILN_VULKAN_BUFFER}); }), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf([&] { model.BindInput(0, {99}); }), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf([&] { model.BindInput(size_t{1} << 32, sdk::CpuMemory(picture.bytes)); }),
            KILN_INVALID_ARGUMENT);
  model.BindInput(0, sdk::CpuMemory(picture.bytes));
  model.BindOutput(0, sdk::CpuMemory(mask.bytes));
  model.Start();
  EXPECT_TRUE(model.Wait());
  const Graph graph = MaskNetwork();
  ExpectClose(mask, Interpreter(graph).Run({{picture}}).value()[0], 1e-5);
  EXPECT_GT(model.Profile(1).at(0).duration_us, 0);
  EXPECT_GE(model.memory().staging_bytes, picture.bytes.size() + mask.bytes.size());
}

TEST(BoundaryTest, OptionsMayComeFromAnOlderOrANewerHeader) {
  struct Newer {
    kiln_device_options known;
    int64_t later;
  } given = {{sizeof(Newer), KILN_BACKEND_GL, 0, nullptr, "name"}, 0};
  EXPECT_STREQ(ReadOptions(&given.known).value().name, "name");
  given.later = 1;
  EXPECT_ERROR(ReadOptions(&given.known), "too old");
  given.known.struct_size = offsetof(kiln_device_options, name);
  EXPECT_EQ(ReadOptions(&given.known).value().name, nullptr);
  EXPECT_EQ(ReadOptions(&given.known).value().backend, KILN_BACKEND_GL);
  given.known.struct_size = 0;
  EXPECT_ERROR(ReadOptions(&given.known), "struct_size is not set");
}

TEST(BoundaryTest, ErrorsKeepTheirTypesAndNullIsOne) {
  for (const absl::Status& status : {DeviceLostError("reset"), GroupLimitError("small", 64),
                                     absl::NotFoundError("gone"), absl::OkStatus()}) {
    EXPECT_EQ(TakeError(ToError(status)), status);
  }
  EXPECT_ERROR(TakeError(kiln_model_run(nullptr, KILN_FOREVER)), "a required argument is null");
}

}  // namespace
}  // namespace kiln
