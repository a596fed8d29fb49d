#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/codegen/spirv.h"
#include "executor/device.h"

namespace kiln {

inline constexpr uint32_t kThreads = 4;
inline constexpr uint64_t kVectorBytes = kThreads * sizeof(float);

// out[o + i] = a[p + i] OPERATOR b[q + i], for the buffers a, b, out and the scalars p, q, o.
// On Vulkan it is still GLSL.
inline Kernel BinarySource(Backend backend, const std::string& name, const std::string& op) {
  if (backend == Backend::kOpenCl) {
    return {name, "__kernel __attribute__((reqd_work_group_size(4, 1, 1))) void " + name +
                      R"((__global float* a, __global float* b, __global float* result,
                          int p, int q, int o) {
                        int i = get_global_id(0) + get_global_size(0) * get_global_id(1);
                        result[o + i] = a[p + i])" +
                      op + "b[q + i]; }"};
  }
  return {name, R"(#version 310 es
    precision highp float;
    layout(local_size_x = 4) in;
    layout(std430, binding = 0) buffer A { float a[]; };
    layout(std430, binding = 1) buffer B { float b[]; };
    layout(std430, binding = 2) buffer Result { float result[]; };
    #ifdef VULKAN
    layout(push_constant) uniform Scalars { int at[3]; };
    #else
    layout(location = 0) uniform int at[3];
    #endif
    void main() {
      int i = int(gl_GlobalInvocationID.x + 4u * gl_NumWorkGroups.x * gl_GlobalInvocationID.y);
      result[at[2] + i] = a[at[0] + i])" +
                    op + "b[at[1] + i]; }"};
}

inline Kernel BinaryKernel(Backend backend, const std::string& name, const std::string& op) {
  return ForBackend(BinarySource(backend, name, op), backend).value();
}

// Launches a BinaryKernel in one group.
inline GPUOperation BinaryOperation(uint32_t kernel, Region a, Region b, Region result) {
  const auto start = [](Region region) {
    return static_cast<int32_t>(region.offset / sizeof(float));
  };
  return {.kernel = kernel,
          .buffers = {a.buffer, b.buffer, result.buffer},
          .scalars = {start(a), start(b), start(result)},
          .reads = {a, b},
          .writes = {result},
          .work_group = {kThreads, 1, 1}};
}

inline IoDefinition FloatVector(const std::string& name, Region region) {
  return {
      .name = name, .shape = {static_cast<int64_t>(region.size / sizeof(float))}, .region = region};
}

// y = (x + w) * w + x, for w = [1, 2, 3, 4]. It suits any device of the back end.
inline Plan ExamplePlan(Backend backend) {
  static constexpr float kWeights[] = {1, 2, 3, 4};
  const Region x{0, 0, kVectorBytes};
  const Region w{1, kVectorBytes, kVectorBytes};
  const Region sum{2, 0, kVectorBytes};
  const Region product{2, kVectorBytes, kVectorBytes};
  const Region y{3, 0, kVectorBytes};
  return {.target = {.backend = backend},
          .buffers = {{BufferRole::kInputs, kVectorBytes},
                      {BufferRole::kConstants, 2 * kVectorBytes},
                      {BufferRole::kArena, 3 * kVectorBytes},
                      {BufferRole::kOutputs, kVectorBytes}},
          .inputs = {FloatVector("x", x)},
          .outputs = {FloatVector("y", y)},
          .constants = {{w, {reinterpret_cast<const char*>(kWeights), sizeof(kWeights)}}},
          .kernels = {BinaryKernel(backend, "add", "+"), BinaryKernel(backend, "multiply", "*")},
          .operations = {BinaryOperation(0, x, w, sum), BinaryOperation(1, sum, w, product),
                         BinaryOperation(0, product, x, y)}};
}

template <typename T>
Tensor VectorOf(DataType type, const std::vector<T>& values) {
  Tensor tensor = Tensor::Zeros(type, {static_cast<int64_t>(values.size())});
  std::ranges::copy(values, tensor.As<T>().begin());
  return tensor;
}

template <typename Array>
CpuMemory MemoryOf(Array& values) {
  return {values.data(), sizeof(values)};
}

inline Tensor Floats(const std::vector<float>& values) {
  return VectorOf(DataType::kFloat32, values);
}

// The first output for one float input. An error fails the test.
inline std::vector<float> InferFloats(Model& model, const std::vector<float>& input) {
  const auto outputs = model.Infer(std::vector{Floats(input)});
  EXPECT_EQ(outputs.status(), absl::OkStatus());
  if (!outputs.ok()) return {};
  const auto values = outputs->front().As<float>();
  return {values.begin(), values.end()};
}

inline void ExpectComputesExample(Model& model) {
  EXPECT_EQ(InferFloats(model, {10, 20, 30, 40}), (std::vector<float>{21, 64, 129, 216}));
}

inline absl::StatusOr<std::unique_ptr<Model>> OpenAndLoad(const Plan& plan) {
  const auto device = Device::Open({.backend = plan.target.backend});
  if (!device.ok()) return device.status();
  return (*device)->Load(plan);
}

inline const auto kEveryBackend = testing::ValuesIn(kBackends);
inline std::string BackendName(const testing::TestParamInfo<Backend>& info) {
  return Name(info.param);
}

}  // namespace kiln
