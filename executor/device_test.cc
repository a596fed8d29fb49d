#include "executor/device.h"

#include <cstdlib>
#include <iostream>

#include "executor/device_choice.h"
#include "executor/test_support.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

TEST(ChooseDeviceTest, PrefersAGpuAmongTheMatches) {
  const std::vector<GpuInfo> devices = {{.name = "pthread-Xeon 8", .is_cpu = true},
                                        {.name = "llvmpipe (Xeon)", .is_cpu = true},
                                        {.name = "Adreno 650"},
                                        {.name = "NVIDIA H100"}};
  EXPECT_EQ(ChooseDevice(devices, ""), 2);
  EXPECT_EQ(ChooseDevice(std::span(devices).first(2), ""), 0);
  EXPECT_EQ(ChooseDevice(devices, "nvidia"), 3);
  EXPECT_EQ(ChooseDevice(devices, "XEON"), 0);
  EXPECT_EQ(ChooseDevice(devices, "1"), 1);
  EXPECT_EQ(ChooseDevice(devices, "650"), 2);
  EXPECT_EQ(ChooseDevice(devices, "8"), std::nullopt);
  EXPECT_EQ(ChooseDevice(devices, "Mali"), std::nullopt);
  EXPECT_EQ(ChooseDevice({}, ""), std::nullopt);
}

TEST(DeviceDeathTest, SaysWhatWasTriedWhenThereIsNoDriver) {
  // The loaders read their settings once, so this needs a fresh process.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto open_without_drivers = [] {
    setenv("OCL_ICD_VENDORS", "/dev/null", 1);
    setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "/dev/null", 1);
    setenv("VK_ICD_FILENAMES", "/dev/null", 1);
    unsetenv("VK_DRIVER_FILES");
    std::cerr << Device::Open({}).status();
    std::_Exit(ListDevices(std::nullopt).ok() ? 1 : 0);
  };
  EXPECT_EXIT(open_without_drivers(), testing::ExitedWithCode(0),
              "NOT_FOUND: no GPU driver was found. OpenCL: .+ OpenGL ES: .+ Vulkan: .+");
}

class DeviceTest : public testing::TestWithParam<Backend> {
 protected:
  Plan plan_ = ExamplePlan(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Backends, DeviceTest, kEveryBackend, BackendName);

TEST_P(DeviceTest, OpensEachListedDeviceByIndex) {
  ASSERT_OK_AND_ASSIGN(const auto devices, ListDevices(GetParam()));
  for (size_t i = 0; i < devices.size(); ++i) {
    EXPECT_OK(Validate(devices[i]));
    EXPECT_EQ(devices[i].backend, GetParam());
    EXPECT_THAT(devices[i].driver, testing::Contains(testing::ContainsRegex("Open|Vulkan")));
    EXPECT_EQ(devices[i].limits.loop_iterations == 65535, devices[i].name.starts_with("llvmpipe"));
    ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({GetParam(), std::to_string(i)}));
    EXPECT_EQ(device->info(), devices[i]);
  }
  EXPECT_ERROR(Device::Open({GetParam(), "Voodoo"}),
               "no device matches \"Voodoo\"; the devices are 0: " + devices[0].name);
}

TEST_P(DeviceTest, RefusesAPlanForAnotherDevice) {
  plan_.target.vendor = "3dfx";
  const absl::Status status = OpenAndLoad(plan_).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_ERROR(status, "3dfx");
}

TEST_P(DeviceTest, VerifiesThePlan) {
  plan_.operations[0].kernel = 9;
  EXPECT_ERROR(OpenAndLoad(plan_), "there is no kernel 9");
}

using SourceDeviceTest = DeviceTest;
INSTANTIATE_TEST_SUITE_P(Backends, SourceDeviceTest,
                         testing::Values(Backend::kOpenCl, Backend::kOpenGl), BackendName);

TEST_P(SourceDeviceTest, ABuildErrorCarriesTheDriversLogAndSparesTheDevice) {
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({.backend = GetParam()}));
  Plan broken = plan_;
  broken.kernels[1] = BinaryKernel(GetParam(), "multiply", "* never_declared *");
  EXPECT_ERROR(device->Load(broken), "never_declared");
  ASSERT_OK_AND_ASSIGN(const auto model, device->Load(plan_));
  ExpectComputesExample(*model);
}

TEST_P(DeviceTest, RefusesAGroupThatDoesNotMatchTheSource) {
  plan_.operations[0].work_group[0] = 2 * kThreads;
  EXPECT_ERROR(OpenAndLoad(plan_), "kernel add: it has groups of 4 threads, but the plan says 8");
}

TEST(ClDeviceTest, RefusesArgumentsThatDoNotMatchTheKernel) {
  Plan plan = ExamplePlan(Backend::kOpenCl);
  plan.operations[1].scalars.pop_back();
  EXPECT_ERROR(OpenAndLoad(plan), "kernel multiply: it has 6 parameters, but the plan passes 5");
}

TEST(GlDeviceTest, AShaderMayIgnoreItsScalars) {
  Plan plan = ExamplePlan(Backend::kOpenGl);
  plan.kernels[0].source = R"(#version 310 es
    layout(local_size_x = 4) in;
    layout(std430, binding = 2) buffer Result { float result[]; };
    layout(location = 0) uniform int at[3];
    void main() { result[gl_GlobalInvocationID.x] = 7.0; })";
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan));
  EXPECT_THAT(InferFloats(*model, {0, 0, 0, 0}), testing::ElementsAre(7, 7, 7, 7));
}

}  // namespace
}  // namespace kiln
