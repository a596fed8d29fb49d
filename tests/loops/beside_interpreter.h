#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "compiler/compiler.h"
#include "compiler/graph/interpreter.h"
#include "compiler/proof/model_check.h"
#include "executor/checked_load.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {

// Floats between -1 and 1.
inline Tensor Waves(const Shape& shape) {
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, shape);
  float i = 0;
  for (float& value : tensor.As<float>()) value = std::sin(1.7F * ++i);
  return tensor;
}

inline Tensor Int32s(const Shape& shape, const std::vector<int32_t>& values) {
  Tensor tensor = Tensor::Zeros(DataType::kInt32, shape);
  std::ranges::copy(values, tensor.As<int32_t>().begin());
  return tensor;
}

// Integers must be equal.
inline void ExpectClose(const Tensor& actual, const Tensor& expected, float tolerance) {
  if (expected.type != DataType::kFloat32) {
    EXPECT_EQ(actual, expected);
    return;
  }
  const auto floats = [](const Tensor& x) {
    return std::vector(x.As<float>().begin(), x.As<float>().end());
  };
  EXPECT_EQ(actual.shape, expected.shape);
  EXPECT_THAT(floats(actual), testing::Pointwise(testing::FloatNear(tolerance), floats(expected)));
}

class BesideInterpreter : public testing::TestWithParam<Backend> {
 protected:
  using Inputs = std::vector<Tensor>;

  void SetUp() override { ASSERT_OK_AND_ASSIGN(device_, Device::Open({.backend = GetParam()})); }

  Device& device() { return *device_; }

  // The plan passes its checks. Each of its runs then gives what the interpreter does, or fails as
  // that does. A large GPU has other chains and shared launches.
  void ExpectAlike(Graph graph, const std::vector<Inputs>& runs,
                   const InferenceOptions& options = {}, bool is_large = false) {
    const GpuInfo& own = device_->info();
    const GpuInfo large = {.backend = own.backend, .name = "NVIDIA H100", .limits = own.limits};
    ASSERT_OK_AND_ASSIGN(const Compilation compilation,
                         Compilation::Create(graph, is_large ? large : own, options));
    ASSERT_OK_AND_ASSIGN(const std::string file, compilation.BuildPlan());
    ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file));
    EXPECT_FALSE(plan.loops.empty());
    ASSERT_OK_AND_ASSIGN(const std::string of_kernels, compilation.BuildKernelCheck());
    ASSERT_OK_AND_ASSIGN(const auto model, LoadAndCheck(*device_, plan, {of_kernels}));
    ASSERT_OK_AND_ASSIGN(const PortForms forms, ApplyIoFormats(options, GetParam(), graph));
    if (SuitsModelCheck(graph, forms, plan.precision)) {
      ASSERT_OK_AND_ASSIGN(const std::string of_model, BuildModelCheck(graph, forms));
      EXPECT_OK(LoadAndCheck(*device_, plan, {of_model}).status());
    }
    ASSERT_OK(model->Poison());
    Interpreter interpreter(graph);
    for (const Inputs& inputs : runs) {
      const absl::StatusOr<std::vector<Tensor>> expected = interpreter.Run(inputs);
      const absl::StatusOr<std::vector<Tensor>> actual = model->Infer(inputs);
      ASSERT_EQ(actual.status(), expected.status());
      for (size_t i = 0; expected.ok() && i < expected->size(); ++i) {
        SCOPED_TRACE("output " + std::to_string(i));
        ExpectClose((*actual)[i], (*expected)[i],
                    plan.precision == Precision::kF32 ? 1e-4F : 2e-2F);
      }
    }
  }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace kiln
