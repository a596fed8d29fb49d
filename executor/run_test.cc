// Binding, starting and waiting. Objects on the GPU are tested in tests/library.
#include <array>
#include <thread>

#include "executor/test_support.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::Each;
using testing::ElementsAre;

class RunTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override { ASSERT_OK_AND_ASSIGN(model_, OpenAndLoad(ExamplePlan(GetParam()))); }

  void BindBoth() {
    ASSERT_OK(model_->BindInput(0, MemoryOf(x_)));
    ASSERT_OK(model_->BindOutput(0, MemoryOf(y_)));
  }

  std::array<float, 4> x_ = {10, 20, 30, 40};
  std::array<float, 4> y_ = {};
  std::unique_ptr<Model> model_;
};

INSTANTIATE_TEST_SUITE_P(Backends, RunTest, kEveryBackend, BackendName);

TEST_P(RunTest, EachRunCopiesTheMemoryThatIsBound) {
  BindBoth();
  ASSERT_OK(model_->Run());
  EXPECT_THAT(y_, ElementsAre(21, 64, 129, 216));
  x_ = {};
  ASSERT_OK(model_->RunWithin(absl::Minutes(1)));
  EXPECT_THAT(y_, ElementsAre(1, 4, 9, 16));
}

TEST_P(RunTest, AStartedRunDeliversWhenItIsWaitedFor) {
  BindBoth();
  ASSERT_OK(model_->Start());
  EXPECT_THAT(y_, Each(0));
  EXPECT_ERROR(model_->BindInput(0, MemoryOf(x_)), "wait for it first");
  EXPECT_TRUE(model_->Wait(absl::InfiniteDuration()).value());
  EXPECT_THAT(y_, ElementsAre(21, 64, 129, 216));
  EXPECT_TRUE(model_->Wait(absl::ZeroDuration()).value());
}

TEST_P(RunTest, PollingMovesALimitedRunOnWhileAnotherModelComesBetween) {
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({.backend = GetParam()}));
  ASSERT_OK_AND_ASSIGN(const auto other, device->Load(ExamplePlan(GetParam())));
  ASSERT_OK_AND_ASSIGN(model_, device->Load(ExamplePlan(GetParam())));
  BindBoth();
  model_->LimitWorkInFlight(1);
  ASSERT_OK(model_->Start());
  do {
    EXPECT_THAT(InferFloats(*other, {0, 0, 0, 0}), ElementsAre(1, 4, 9, 16));
  } while (!model_->Wait(absl::ZeroDuration()).value());
  EXPECT_THAT(y_, ElementsAre(21, 64, 129, 216));
}

TEST_P(RunTest, RefusesMemoryThatDoesNotMatchAndKeepsWhatWasBound) {
  EXPECT_ERROR(model_->Run(), "input 0 (\"x\"): nothing is bound to it");
  BindBoth();
  EXPECT_ERROR(model_->BindInput(0, CpuMemory{nullptr, 16}), "the object is null");
  EXPECT_ERROR(model_->BindOutput(0, CpuMemory{y_.data(), 15}),
               "output 0 (\"y\"): the object has 15 bytes, but needs 16");
  EXPECT_ERROR(model_->BindInput(0, CpuMemory{reinterpret_cast<char*>(x_.data()) + 1, 16}),
               "not aligned");
  EXPECT_ERROR(model_->BindInput(0, GlTexture{1}), "object type cpu, not gl-texture");
  EXPECT_ERROR(model_->BindInput(0, VulkanBuffer{1}), "object type cpu, not vulkan-buffer");
  EXPECT_ERROR(model_->BindOutput(1, MemoryOf(y_)), "there is no output 1");
  ASSERT_OK(model_->Run());
  EXPECT_THAT(y_, ElementsAre(21, 64, 129, 216));
}

TEST_P(RunTest, ReportsItsMemory) {
  const MemoryUse use = model_->memory();
  EXPECT_THAT((std::array{use.constant_bytes, use.intermediate_bytes, use.staging_bytes,
                          use.external_bytes}),
              ElementsAre(32, 48, 32, 0));
}

TEST_P(RunTest, ThreadsLoadAndRunModelsOfOneDeviceAtOnce) {
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({.backend = GetParam()}));
  BindBoth();
  const auto work = [&](float value) {
    ASSERT_OK_AND_ASSIGN(const auto own, device->Load(ExamplePlan(GetParam())));
    for (int run = 0; run < 50; ++run) {
      EXPECT_EQ(InferFloats(*own, {value, 0, 0, 0}).at(0), 2 * value + 1);
      EXPECT_OK(model_->Run());
    }
  };
  std::array threads = {std::thread(work, 1), std::thread(work, 2), std::thread(work, 3)};
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(y_, ElementsAre(21, 64, 129, 216));
}

}  // namespace
}  // namespace kiln
