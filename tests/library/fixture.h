#pragma once

#include <memory>
#include <vector>

#include "compiler/graph/builder.h"
#include "plan_format/plan/inference_options.h"
#include "plan_format/support/status_matchers.h"
#include "tests/library/app.h"

namespace kiln {

// Floats that halves hold exactly, from -1 to 1.
Tensor Noise(const Shape& shape, uint32_t seed);
// Two convolutions from three channels to one, and a sigmoid, on [1, 9, 7, 3].
Graph MaskNetwork();

// Each element within `tolerance`.
void ExpectClose(const Tensor& actual, const Tensor& expected, double tolerance);

// An app, and a device that borrows its context.
class AppTest : public testing::Test {
 protected:
  void Start(Backend backend);

  ObjectType Buffers() const;
  ObjectType Textures() const;
  // The plan's constants point into this fixture.
  absl::StatusOr<Plan> CompilePlan(const Graph& graph, const InferenceOptions& options);
  std::unique_ptr<Model> Load(const Graph& graph, const InferenceOptions& options);

  std::unique_ptr<App> app_;
  std::unique_ptr<Device> device_;
  // What plans are compiled for: the device, unless a test lowers its limits.
  GpuInfo target_;

 private:
  std::string file_;
};

}  // namespace kiln
