#pragma once

#include <cstdlib>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "compiler/compiler.h"
#include "compiler/graph/builder.h"
#include "executor/device.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_matchers.h"
#include "tests/random_graphs/reference.h"

namespace kiln {

// A way to multiply blocks. A device that has it runs it, and on OpenCL any other emulates it.
struct Unit {
  const char* name;
  Backend backend;
  Precision precision;
  // How its configs start.
  const char* mark;
  std::vector<MatrixShape> shapes;
};

inline const Unit kWarpOfFloats = {
    "warp_f32", Backend::kOpenCl, Precision::kF32, "-f", {{16, 8, 8, "tensorfloat32", "float32"}}};

inline std::vector<Unit> UnitsOfFloats() {
  using enum Backend;
  using enum Precision;
  return {{"plain_cl", kOpenCl, kF16, "-p"},
          {"plain_gl", kOpenGl, kF32, "-p"},
          {"plain_vk", kVulkan, kF32, "-p"},
          kWarpOfFloats,
          {"warp_f16", kOpenCl, kF16, "-f", {{16, 8, 16, "float16", "float32"}}},
          {"warp_group_f16", kOpenCl, kF16, "-h", {{64, 8, 16, "float16", "float32"}}}};
}

inline void PrintTo(const Unit& unit, std::ostream* out) { *out << unit.name; }
inline std::string NameOfUnit(const testing::TestParamInfo<Unit>& info) { return info.param.name; }

// Sums over all axes but the last of these keep the size of what they sum.
inline NodeId SeededWeights(GraphBuilder& b, const Shape& shape) {
  std::mt19937 random(ElementCount(shape));
  const int64_t terms = ElementCount(shape) / shape.back();
  const float size = 2 / std::sqrt(static_cast<float>(terms));
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) value = size * (static_cast<float>(random()) * 0x1p-31F - 1);
  return b.Floats(values, shape);
}

// The same with signed codes of 4 bits, in blocks along the depth.
inline NodeId SeededNibbles(GraphBuilder& b, int64_t depth, int64_t columns, int64_t block) {
  std::mt19937 random(depth);
  std::vector<uint8_t> bytes(depth * columns / 2);
  for (uint8_t& pair : bytes) pair = random() % 256;
  const NodeId codes = b.Constant(PackedTensor::Owning(Encoding::kInt4, {depth, columns}, bytes));
  const NodeId zero_points = SeededWeights(b, {depth / block, columns});
  const NodeId scales = b.Map(ScalarOp::kMul, {zero_points, b.Scalar(0.05)});
  return b.Dequantize(codes, scales, zero_points, {block, 1});
}

class OnUnit : public testing::TestWithParam<Unit> {
 protected:
  using Runs = std::function<absl::Status(const Reference::Runner&)>;

  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(device_, Device::Open({.backend = GetParam().backend}));
  }

  // Compares with the interpreter, under blocks of the unit for `kernels` kernels.
  void ExpectRight(absl::StatusOr<Graph> graph, int kernels, double tolerance = 0) {
    ASSERT_OK(graph.status());
    ASSERT_OK_AND_ASSIGN(const Reference reference, Reference::Create(*graph));
    if (tolerance == 0)
      tolerance = GetParam().precision == Precision::kF32 ? kFloatTolerance : kHalfTolerance / 4;
    ExpectRuns(*graph, kernels,
               [&](const Reference::Runner& run) { return reference.Check(run, tolerance); });
  }

  // Tries each kernel's favourite block and its last, or with KILN_EVERY_BLOCK set all that a tuner
  // would.
  void ExpectRuns(const Graph& graph, int kernels, const Runs& runs) {
    ASSERT_OK_AND_ASSIGN(
        const Compilation compilation,
        Compilation::Create(graph, Target(), {GetParam().precision}, CutPolicy::kEverywhere));
    std::vector<TuningRecords> sets(std::getenv("KILN_EVERY_BLOCK") != nullptr ? 8 : 2);
    for (TuningTask task : compilation.KernelTasks()) {
      if (task.description.starts_with("map") || task.description.starts_with("reduce")) continue;
      std::erase_if(task.configs, [](const std::string& config) {
        return !absl::StrContains(config, GetParam().mark);
      });
      for (size_t i = 0; i < sets.size() && !task.configs.empty(); ++i)
        sets[i][task.key].config = task.configs[i * (task.configs.size() - 1) / (sets.size() - 1)];
    }
    ASSERT_EQ(sets[0].size(), kernels);
    for (const TuningRecords& records : sets) {
      ASSERT_OK_AND_ASSIGN(const std::string file, compilation.BuildPlan(records));
      ASSERT_OK_AND_ASSIGN(Plan plan, DecodePlan(file));
      ASSERT_GE(plan.tuned_kernels, kernels);
      std::string listing;
      for (const GPUOperation& operation : plan.operations) listing += "\n" + operation.description;
      SCOPED_TRACE(listing);
      plan.target.features = device_->info().features;
      plan.target.limits = device_->info().limits;
      ASSERT_OK_AND_ASSIGN(const std::unique_ptr<Model> model, device_->Load(plan));
      ASSERT_OK(model->Poison());
      EXPECT_OK(runs([&](auto inputs) { return model->Infer(inputs); }));
    }
  }

  GpuInfo Target() const {
    GpuInfo gpu = device_->info();
    if (gpu.is_cpu) {
      gpu = {.backend = gpu.backend,
             .name = "NVIDIA H100",
             .limits = gpu.limits,
             .has_half_arithmetic = gpu.has_half_arithmetic,
             .features = gpu.features};
      // An emulation needs room of its own.
      if (GetParam().shapes.empty())
        gpu.limits.shared_bytes = std::min(gpu.limits.shared_bytes, 48U << 10);
    }
    // With so few units, large blocks pay for the sizes that a test can afford.
    gpu.compute_units = 4;
    // Debian's lavapipe computes them, though not in hardware.
    gpu.features.has_dot_products = gpu.backend == Backend::kVulkan;
    if (GetParam().mark != std::string("-c")) gpu.features.matrix_shapes = GetParam().shapes;
    return gpu;
  }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace kiln
