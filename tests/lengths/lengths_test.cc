// One plan for many lengths, and kernels that rank and pick.
#include <random>

#include "compiler/graph/interpreter.h"
#include "compiler/lowering/detection.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/sorting.h"
#include "plan_format/plan/entry_points.h"
#include "tests/known_faults/on_device.h"

namespace kiln {
namespace {

Tensor RandomFloats(const Shape& shape, int values) {
  std::mt19937 random(ElementCount(shape));
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, shape);
  for (float& value : tensor.As<float>()) value = static_cast<float>(random() % values) / 64;
  return tensor;
}

class LengthsTest : public OnDevice {
 protected:
  // The sum of x and w, less its largest element.
  std::unique_ptr<Model> LoadUpTo(int64_t bound, size_t buckets) {
    onnx::TestModel model = onnx::TestModel().Input("x", {-1}).Input("w", {-1});
    model.Node("Add", {"x", "w"}, {"sum"}).Node("ReduceMax", {"sum"}, {"top"});
    model.Node("Sub", {"sum", "top"}, {"y"});
    model.proto().set_ir_version(8);
    const CompileOptions options = {.import = {.input_shapes = {{"x", {-bound}}, {"w", {-bound}}}}};
    const std::string file = Compile(model.Bytes(), device().info(), options).value();
    const Plan plan = DecodePlan(file).value();
    EXPECT_EQ(plan.other_entry_points.size(), buckets);
    EXPECT_EQ(SignaturesOf(plan).size(), 1);
    return device().Load(plan).value();
  }

  static std::vector<float> Expected(const Tensor& x) {
    std::vector<float> values = ElementsOf<float>(x);
    const float top = std::ranges::max(values);
    for (float& value : values) value = 2 * (value - top);
    return values;
  }

  void ExpectAsInterpreted(const Graph& graph, const std::vector<Tensor>& inputs) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> found, Run(graph, inputs));
    EXPECT_EQ(found, Interpreter(graph).Run(inputs).value());
  }
};

TEST_P(LengthsTest, EachRunTakesTheBucketThatHoldsIt) {
  const std::unique_ptr<Model> model = LoadUpTo(40, 2);
  for (const int64_t length : {40, 3, 17, 16, 33, 1, 32}) {
    const Tensor x = RandomFloats({length}, 999);
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> outputs, model->Infer({{x, x}}));
    EXPECT_EQ(ElementsOf<float>(outputs[0]), Expected(x)) << length;
  }
  const Tensor x = RandomFloats({41}, 9);
  EXPECT_ERROR(model->Infer({{x, x}}).status(), "40");
  EXPECT_ERROR(model->Infer({{RandomFloats({5}, 9), RandomFloats({20}, 9)}}).status(),
               "dimension 'n' is 5");
}

TEST_P(LengthsTest, BoundMemoryAndSetTensorsFollowTheBucket) {
  const std::unique_ptr<Model> model = LoadUpTo(32, 1);
  std::vector<float> memory(32);
  std::vector<float> result(32);
  ASSERT_OK(model->BindInput(0, CpuMemory{memory.data(), 32 * sizeof(float)}));
  ASSERT_OK(model->BindOutput(0, CpuMemory{result.data(), 32 * sizeof(float)}));
  for (const int64_t length : {20, 4, 31}) {
    const Tensor x = RandomFloats({length}, 999);
    std::ranges::copy(x.As<float>(), memory.begin());
    ASSERT_OK(model->SetInput(1, x));
    ASSERT_OK(model->SetInputShape(0, x.shape));
    ASSERT_OK(model->Start());
    ASSERT_OK(model->Wait(absl::InfiniteDuration()).status());
    Shape shape(1);
    ASSERT_OK(model->GetOutputShape(0, shape));
    EXPECT_EQ(shape, x.shape);
    EXPECT_EQ(std::vector(result.begin(), result.begin() + length), Expected(x));
  }
}

TEST_P(LengthsTest, ABoundedAxisFollowsItsChannelsFirstTensor) {
  GraphBuilder b;
  b.Input("x", DataType::kFloat32, {1, 2, 9});
  const NodeId x = b.BoundInput(0, {1, 2, b.AddDimension("n", 9)});
  b.Output("y", DataType::kFloat32, Sub(b, x, Sum(b, x, {2})));
  const IoFormat moved = {.channels_first = true};
  ASSERT_OK_AND_ASSIGN(
      const std::vector<Tensor> outputs,
      Run(std::move(b).Finish(), {onnx::FloatTensor({1, 3, 2}, {1, 2, 3, 4, 5, 6})},
          {.input_formats = {{"x", moved}}, .output_formats = {{"y", moved}}}));
  EXPECT_EQ(outputs[0], onnx::FloatTensor({1, 3, 2}, {-8, -10, -6, -8, -4, -6}));
}

TEST_P(LengthsTest, TopKOfALongAxisBreaksTiesByPosition) {
  GraphBuilder b;
  const NodeId x = b.Input("x", DataType::kFloat32, {2, 9001});
  const Ranked top = TopK(b, x, 1, 150, SortDirection::kDescending);
  b.Output("values", DataType::kFloat32, top.values);
  b.Output("positions", DataType::kInt32, top.positions);
  ExpectAsInterpreted(std::move(b).Finish().value(), {RandomFloats({2, 9001}, 500)});
}

TEST_P(LengthsTest, SuppressionEndsWhenNoBoxIsLeft) {
  GraphBuilder b;
  const NodeId boxes = OrderCorners(b, b.Input("boxes", DataType::kFloat32, {2, 700, 4}));
  const NodeId scores = b.Input("scores", DataType::kFloat32, {2, 3, 700});
  const NodeId picks =
      PickBoxes(b, {boxes, scores, Greater(b, scores, 1), b.Scalar(0.1234), {}, 300});
  b.Output("picks", DataType::kInt32, picks);
  b.Output("places", DataType::kInt32, NonZeroCoordinates(b, Less(b, picks, 0)));
  ExpectAsInterpreted(std::move(b).Finish().value(),
                      {RandomFloats({2, 700, 4}, 64), RandomFloats({2, 3, 700}, 128)});
}

KILN_ON_EACH_BACKEND(LengthsTest);

}  // namespace
}  // namespace kiln
