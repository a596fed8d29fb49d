// How the compiler holds weights changes nothing in a plan.
#include <random>

#include "compiler/compiler.h"
#include "compiler/graph/builder.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

Tensor SeededWeights(const Shape& shape) {
  Tensor weights = Tensor::Zeros(DataType::kFloat32, shape);
  std::minstd_rand random(1);
  for (float& value : weights.As<float>())
    value = static_cast<float>(random() % 2001) / 9e3F - 0.1F;
  return weights;
}

std::string PlanOfProduct(const Tensor& weights, bool is_in_file, Precision precision) {
  GraphBuilder b;
  const NodeId w =
      is_in_file
          ? b.Constant(PackedTensor(Encoding::kFloat32, weights.shape, weights.bytes, nullptr))
          : b.Constant(weights);
  const NodeId x = b.Input("x", DataType::kFloat32, {1, weights.shape[1]});
  const NodeId sums = b.MatMul(x, b.Transpose(w, {1, 0}));
  b.Output("y", DataType::kFloat32, b.Map(ScalarOp::kMul, {sums, b.Scalar(3)}));
  return Compilation::Create(std::move(b).Finish().value(), {}, {precision})->BuildPlan().value();
}

TEST(LargeModels, WeightsInAFileGiveThePlanOfThoseInMemory) {
  // Parts end between padded rows, and inside one.
  for (const Shape& shape : {Shape{1501, 1499}, {kElementsInPart + 5, 2}, {1, 9001}}) {
    const Tensor weights = SeededWeights(shape);
    for (const Precision precision : {Precision::kF32, Precision::kF16}) {
      EXPECT_TRUE(PlanOfProduct(weights, true, precision) ==
                  PlanOfProduct(weights, false, precision));
    }
  }
}

TEST(LargeModels, CodesStayInOrderWhereAPartEndsInsideAWord) {
  const int64_t count = kElementsInPart / 3 * 3 + 333;
  const Tensor seeded = SeededWeights({count / 8 + 1});
  GraphBuilder b;
  const NodeId codes =
      b.Constant(PackedTensor(Encoding::kInt4, {count / 3, 3, 1}, seeded.bytes, nullptr));
  b.Output("y", DataType::kInt32, b.Gather(codes, b.Input("rows", DataType::kInt32, {2}), 0));
  const std::string file =
      Compilation::Create(std::move(b).Finish().value(), {}, {})->BuildPlan().value();
  ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file));
  ASSERT_EQ(plan.constants.size(), 1);
  std::string expected(seeded.bytes.begin(), seeded.bytes.begin() + count / 2);
  for (char& pair : expected) pair ^= '\x88';
  EXPECT_TRUE(plan.constants[0].data.starts_with(expected));
}

}  // namespace
}  // namespace kiln
