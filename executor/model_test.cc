#include "executor/runtime/model.h"

#include <cmath>
#include <numeric>
#include <thread>

#include "executor/test_support.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;

class ModelTest : public testing::TestWithParam<Backend> {
 protected:
  // Runs nothing: its output is its input.
  Plan IdentityPlan(DataType type, DataType storage, int64_t count) const {
    const IoDefinition io{"x", type, {count}, storage, {0, 0, uint64_t(count * SizeOf(storage))}};
    return {.target = {.backend = GetParam()},
            .buffers = {{BufferRole::kInputs, count == 0 ? 0 : kVectorBytes}},
            .inputs = {io},
            .outputs = {io}};
  }

  Plan plan_ = ExamplePlan(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Backends, ModelTest, kEveryBackend, BackendName);

TEST_P(ModelTest, RunsAgainWithOtherInputsAfterItsDeviceIsGone) {
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  plan_ = {};
  ExpectComputesExample(*model);
  EXPECT_THAT(InferFloats(*model, {0, 0, 0, 0}), ElementsAre(1, 4, 9, 16));
}

TEST_P(ModelTest, FlushingChangesNoResult) {
  plan_.flush.every_operations = 1;
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  ExpectComputesExample(*model);
}

TEST_P(ModelTest, KernelsMayHaveDifferentOptions) {
  plan_.kernels[1].options = "-cl-mad-enable";
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  ExpectComputesExample(*model);
}

TEST_P(ModelTest, CoversALargeTwoDimensionalGrid) {
  constexpr uint32_t kColumns = 1000;
  constexpr uint32_t kRows = 70;
  const Region x{0, 0, kVectorBytes * kColumns * kRows};
  const Region y{3, 0, x.size};
  plan_.buffers[0].size = plan_.buffers[3].size = x.size;
  plan_.inputs = {FloatVector("x", x)};
  plan_.outputs = {FloatVector("y", y)};
  plan_.operations = {BinaryOperation(0, x, x, y)};
  plan_.operations[0].grid = {kColumns, kRows, 1};
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));

  ASSERT_OK(model->Poison());
  ASSERT_OK_AND_ASSIGN(const Tensor poisoned, model->GetOutput(0));
  EXPECT_TRUE(std::ranges::all_of(poisoned.As<float>(), [](float v) { return std::isnan(v); }));

  std::vector<float> values(x.size / sizeof(float));
  std::iota(values.begin(), values.end(), 0);
  const std::vector<float> result = InferFloats(*model, values);
  for (float& value : values) value *= 2;
  EXPECT_TRUE(result == values);
}

TEST_P(ModelTest, PoisonShowsAReadOfWhatNoKernelWrote) {
  plan_.operations[0].grid = {0, 1, 1};
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  EXPECT_THAT(InferFloats(*model, {5, 6, 7, 8}), ElementsAre(5, 6, 7, 8));
  ASSERT_OK(model->Poison());
  EXPECT_THAT(InferFloats(*model, {5, 6, 7, 8}), testing::Each(testing::IsNan()));
}

TEST_P(ModelTest, StateStartsAtZeroAndLastsUntilReset) {
  const Region total{2, 2 * kVectorBytes, kVectorBytes};
  plan_.states = {total};
  plan_.outputs = {FloatVector("total", total)};
  plan_.operations = {BinaryOperation(0, total, plan_.inputs[0].region, total)};
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  EXPECT_THAT(InferFloats(*model, {1, 2, 3, 4}), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(InferFloats(*model, {1, 1, 1, 1}), ElementsAre(2, 3, 4, 5));
  ASSERT_OK(model->ResetState());
  EXPECT_THAT(InferFloats(*model, {7, 7, 7, 7}), ElementsAre(7, 7, 7, 7));
  ASSERT_OK(model->Poison());
  EXPECT_THAT(InferFloats(*model, {9, 9, 9, 9}), ElementsAre(9, 9, 9, 9));
}

TEST_P(ModelTest, ModelsOfOneDeviceDoNotDisturbEachOther) {
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({.backend = GetParam()}));
  ASSERT_OK_AND_ASSIGN(const auto example, device->Load(plan_));
  const Region x = plan_.inputs[0].region;
  plan_.operations = {BinaryOperation(1, x, x, plan_.outputs[0].region)};
  ASSERT_OK_AND_ASSIGN(auto square, device->Load(plan_));
  for (int round = 0; round < 2; ++round) {
    ExpectComputesExample(*example);
    EXPECT_THAT(InferFloats(*square, {2, 3, 4, 5}), ElementsAre(4, 9, 16, 25));
  }
  square.reset();
  ExpectComputesExample(*example);
}

TEST_P(ModelTest, MovesBetweenThreads) {
  ASSERT_OK_AND_ASSIGN(auto model, OpenAndLoad(plan_));
  ExpectComputesExample(*model);
  std::thread([&] { ExpectComputesExample(*model); }).join();
  ExpectComputesExample(*model);
  std::thread([&] { model.reset(); }).join();
}

TEST_P(ModelTest, AnOperationRunsAloneAndOnce) {
  const Region total{2, 2 * kVectorBytes, kVectorBytes};
  const Region x = plan_.inputs[0].region;
  plan_.states = {total};
  plan_.outputs = {FloatVector("total", total)};
  plan_.operations = {BinaryOperation(0, total, x, total), BinaryOperation(1, total, x, total)};
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  ASSERT_OK(model->SetInput(0, Floats({1, 2, 3, 4})));
  ASSERT_OK(model->RunOperation(0));
  EXPECT_EQ(model->GetOutput(0).value(), Floats({1, 2, 3, 4}));
  ASSERT_OK(model->RunOperation(1));
  EXPECT_EQ(model->GetOutput(0).value(), Floats({1, 4, 9, 16}));
  ASSERT_OK(model->RunOperation(0));
  EXPECT_EQ(model->GetOutput(0).value(), Floats({2, 6, 12, 20}));
  EXPECT_ERROR(model->RunOperation(2), "there is no operation 2");
}

TEST_P(ModelTest, TimingRunsTheOperationAndLeavesTheModelUsable) {
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  ASSERT_OK(model->SetInput(0, Floats({5, 6, 7, 8})));
  ASSERT_OK_AND_ASSIGN(const absl::Duration time, model->TimeOperation(2, 3));
  EXPECT_GT(time, absl::ZeroDuration());
  ASSERT_OK_AND_ASSIGN(const Tensor output, model->GetOutput(0));
  EXPECT_EQ(output, Floats({5, 6, 7, 8}));
  ExpectComputesExample(*model);
  EXPECT_ERROR(model->TimeOperation(3, 1), "there is no operation 3");
  EXPECT_ERROR(model->TimeOperation(0, 0), "at least one repeat");
}

TEST_P(ModelTest, ProfilingRunsThePlanInOrder) {
  plan_.operations.push_back(plan_.operations[0]);
  plan_.operations.back().grid = {0, 1, 1};
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  ASSERT_OK(model->SetInput(0, Floats({0, 0, 0, 0})));
  ASSERT_OK_AND_ASSIGN(const auto times, model->Profile(3));
  ASSERT_EQ(times.size(), 4);
  EXPECT_EQ(times[0].start, absl::ZeroDuration());
  EXPECT_TRUE(std::ranges::is_sorted(times, {}, &OperationTime::start));
  for (int i = 0; i < 3; ++i) EXPECT_GT(times[i].duration, absl::ZeroDuration());
  ASSERT_OK_AND_ASSIGN(const Tensor output, model->GetOutput(0));
  EXPECT_EQ(output, Floats({1, 4, 9, 16}));
  ExpectComputesExample(*model);
  EXPECT_ERROR(model->Profile(0), "at least one run");
}

TEST_P(ModelTest, WhatNoConstantCoversIsZero) {
  const Region before_weights{1, 0, kVectorBytes};
  plan_.operations = {
      BinaryOperation(0, before_weights, plan_.constants[0].region, plan_.outputs[0].region)};
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  EXPECT_THAT(InferFloats(*model, {9, 9, 9, 9}), ElementsAre(1, 2, 3, 4));
}

TEST_P(ModelTest, RefusesWrongInputs) {
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(plan_));
  EXPECT_ERROR(model->SetInput(0, Floats({1})),
               "input 0 (\"x\"): expected float32 [4], but got float32 [1]");
  EXPECT_ERROR(model->SetInput(0, Tensor::Zeros(DataType::kInt32, {4})), "but got int32 [4]");
  EXPECT_ERROR(model->SetInput(0, {DataType::kFloat32, {4}, {0}}), "expected 16 bytes");
  EXPECT_ERROR(model->SetInput(-1, Floats({})), "there is no input -1");
  EXPECT_ERROR(model->GetOutput(1), "there is no output 1");
  EXPECT_ERROR(model->Infer({}), "takes 1 input(s), but got 0");
}

TEST_P(ModelTest, ConvertsBetweenTheCallersTypeAndStorage) {
  const std::vector<std::pair<Tensor, DataType>> cases = {
      {VectorOf<int64_t>(DataType::kInt64, {INT32_MIN, 0, INT32_MAX}), DataType::kInt32},
      {VectorOf<uint8_t>(DataType::kUint8, {0, 7, 255}), DataType::kFloat32},
      {VectorOf<uint8_t>(DataType::kBool, {1, 0, 1}), DataType::kInt32},
      {VectorOf<double>(DataType::kFloat64, {0.5, -3, 1e6}), DataType::kFloat32},
      {Floats({0.25, -2, 65504}), DataType::kFloat16},
      {Floats({}), DataType::kFloat32},
  };
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({.backend = GetParam()}));
  for (const auto& [tensor, storage] : cases) {
    ASSERT_OK_AND_ASSIGN(const auto model,
                         device->Load(IdentityPlan(tensor.type, storage, tensor.shape[0])));
    ASSERT_OK_AND_ASSIGN(const auto outputs, model->Infer(std::vector{tensor}));
    EXPECT_THAT(outputs, ElementsAre(tensor)) << Name(tensor.type);
  }
}

TEST_P(ModelTest, RefusesAnIntegerWiderThanStorage) {
  ASSERT_OK_AND_ASSIGN(const auto model,
                       OpenAndLoad(IdentityPlan(DataType::kInt64, DataType::kInt32, 2)));
  const absl::Status status =
      model->SetInput(0, VectorOf<int64_t>(DataType::kInt64, {1, 1LL << 31}));
  EXPECT_EQ(status.code(), absl::StatusCode::kOutOfRange);
  EXPECT_ERROR(status, "element 1 is 2147483648");
}

TEST_P(ModelTest, RunsAPlanWithNothingInIt) {
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad({.target = {.backend = GetParam()}}));
  EXPECT_OK(model->Poison());
  EXPECT_OK(model->Infer({}));
  EXPECT_OK(model->Profile(1));
}

}  // namespace
}  // namespace kiln
