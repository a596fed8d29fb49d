#pragma once

#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "compiler/compiler.h"
#include "compiler/graph/builder.h"
#include "compiler/import/onnx/test_model.h"
#include "executor/device.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A vector of `type`, which T must have the size of.
template <typename T>
Tensor VectorOf(DataType type, const std::vector<T>& values) {
  Tensor tensor = Tensor::Zeros(type, {std::ssize(values)});
  std::ranges::copy(values, tensor.As<T>().begin());
  return tensor;
}

template <typename T>
std::vector<T> ElementsOf(const Tensor& tensor) {
  return {tensor.As<T>().begin(), tensor.As<T>().end()};
}

// Tests that run graphs on each back end.
class OnDevice : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override { ASSERT_OK_AND_ASSIGN(device_, Device::Open({.backend = GetParam()})); }

  absl::StatusOr<std::unique_ptr<Model>> Load(absl::StatusOr<Graph> graph,
                                              const InferenceOptions& options = {}) {
    KILN_RETURN_IF_ERROR(graph.status());
    KILN_ASSIGN_OR_RETURN(const Compilation compilation,
                          Compilation::Create(*std::move(graph), device_->info(), options));
    KILN_ASSIGN_OR_RETURN(const std::string file, compilation.BuildPlan());
    KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
    KILN_ASSIGN_OR_RETURN(std::unique_ptr<Model> model, device_->Load(plan));
    KILN_RETURN_IF_ERROR(model->Poison());
    return model;
  }

  absl::StatusOr<std::vector<Tensor>> Run(absl::StatusOr<Graph> graph,
                                          const std::vector<Tensor>& inputs,
                                          const InferenceOptions& options = {}) {
    KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, Load(std::move(graph), options));
    return model->Infer(inputs);
  }

  Device& device() { return *device_; }

 private:
  std::shared_ptr<Device> device_;
};

#define KILN_ON_EACH_BACKEND(suite)                                   \
  INSTANTIATE_TEST_SUITE_P(Each, suite, testing::ValuesIn(kBackends), \
                           [](const auto& test) { return Name(test.param); })

}  // namespace kiln
