#include "tests/library/fixture.h"

#include <random>

#include "compiler/compiler.h"
#include "compiler/lowering/math.h"
#include "plan_format/plan/plan_file.h"

namespace kiln {

Tensor Noise(const Shape& shape, uint32_t seed) {
  std::mt19937 random(seed);
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, shape);
  for (float& value : tensor.As<float>()) value = static_cast<float>(random() % 257) / 128 - 1;
  return tensor;
}

Graph MaskNetwork() {
  GraphBuilder b;
  const Window same = {.pad_before = {1, 1}, .pad_after = {1, 1}};
  NodeId x = b.Input("picture", DataType::kFloat32, {1, 9, 7, 3});
  x = Relu(b, b.Conv(x, Mul(b, b.Constant(Noise({3, 3, 3, 8}, 1)), 0.3), same));
  x = Sigmoid(b, b.Conv(x, Mul(b, b.Constant(Noise({3, 3, 8, 1}, 2)), 0.3), same));
  b.Output("mask", DataType::kFloat32, x);
  return std::move(b).Finish().value();
}

void ExpectClose(const Tensor& actual, const Tensor& expected, double tolerance) {
  const auto floats = [](const Tensor& tensor) {
    const Tensor converted = Convert(tensor, DataType::kFloat32).value();
    return std::vector(converted.As<float>().begin(), converted.As<float>().end());
  };
  EXPECT_THAT(floats(actual), testing::Pointwise(testing::FloatNear(tolerance), floats(expected)));
}

void AppTest::Start(Backend backend) {
  ASSERT_OK_AND_ASSIGN(app_, App::Start(backend));
  ASSERT_OK_AND_ASSIGN(device_, Device::Open(app_->Lend()));
  target_ = device_->info();
  RecordProperty("device", target_.name);
}

ObjectType AppTest::Buffers() const {
  if (target_.backend == Backend::kVulkan) return ObjectType::kVulkanBuffer;
  return target_.backend == Backend::kOpenCl ? ObjectType::kClBuffer : ObjectType::kGlBuffer;
}

ObjectType AppTest::Textures() const {
  if (target_.backend == Backend::kVulkan) return ObjectType::kVulkanTexture;
  return target_.backend == Backend::kOpenCl ? ObjectType::kClImage : ObjectType::kGlTexture;
}

absl::StatusOr<Plan> AppTest::CompilePlan(const Graph& graph, const InferenceOptions& options) {
  KILN_ASSIGN_OR_RETURN(const Compilation compilation,
                        Compilation::Create(graph, target_, options));
  KILN_ASSIGN_OR_RETURN(file_, compilation.BuildPlan());
  return DecodePlan(file_);
}

std::unique_ptr<Model> AppTest::Load(const Graph& graph, const InferenceOptions& options) {
  return device_->Load(CompilePlan(graph, options).value()).value();
}

}  // namespace kiln
