// Bounded dimensions, on plans that are written by hand.
#include <array>

#include "absl/strings/str_replace.h"
#include "executor/test_support.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;

constexpr Region kMatrix = {0, 0, 3 * kVectorBytes};
constexpr Region kMatrixHighs = {0, 3 * kVectorBytes, 3 * kVectorBytes};
constexpr Region kExtra = {0, 6 * kVectorBytes, kVectorBytes};
constexpr Region kColumns = {0, 7 * kVectorBytes, kVectorBytes};
constexpr Region kRows = {0, 8 * kVectorBytes, kVectorBytes};
constexpr Region kDoubled = {1, 0, 3 * kVectorBytes};
constexpr Region kDoubledHighs = {1, 3 * kVectorBytes, 3 * kVectorBytes};
constexpr Region kFound = {1, 6 * kVectorBytes, kVectorBytes};

constexpr Region FirstWord(Region region) { return {region.buffer, region.offset, 4}; }

IoDefinition Int64Matrix(const std::string& name, Region low, Region high,
                         std::vector<BoundedAxis> axes) {
  return {.name = name,
          .type = DataType::kInt64,
          .shape = {3, 4},
          .storage = DataType::kInt32,
          .region = low,
          .high_words = high,
          .bounded_axes = std::move(axes)};
}

// x is [rows, columns] and extra is [columns]. Each word of y is twice that of x, and y has as many
// columns as x, plus the first element of extra.
Plan DoublingPlan(Backend backend) {
  Kernel add = BinarySource(backend, "add", "+");
  add.source = absl::StrReplaceAll(add.source, {{"float", "int"}});
  Plan plan = {.target = {.backend = backend},
               .buffers = {{BufferRole::kInputs, 9 * kVectorBytes},
                           {BufferRole::kOutputs, 7 * kVectorBytes}},
               .inputs = {Int64Matrix("x", kMatrix, kMatrixHighs, {{0, 0}, {1, 1}}),
                          {.name = "extra",
                           .type = DataType::kInt32,
                           .shape = {4},
                           .storage = DataType::kInt32,
                           .region = kExtra,
                           .bounded_axes = {{0, 1}}}},
               .outputs = {Int64Matrix("y", kDoubled, kDoubledHighs, {{0, 0}, {1, 2}})},
               .kernels = {ForBackend(add, backend).value()},
               .operations = {BinaryOperation(0, kMatrix, kMatrix, kDoubled),
                              BinaryOperation(0, kMatrixHighs, kMatrixHighs, kDoubledHighs),
                              BinaryOperation(0, kColumns, kExtra, kFound)},
               .dimensions = {{"rows", 3, FirstWord(kRows), /*is_set_by_caller=*/true},
                              {"columns", 4, FirstWord(kColumns), /*is_set_by_caller=*/true},
                              {"found", 4, FirstWord(kFound)}}};
  plan.operations[0].grid[0] = plan.operations[1].grid[0] = 3;
  return plan;
}

Tensor Int64s(Shape shape, const std::vector<int64_t>& values) {
  Tensor tensor = VectorOf(DataType::kInt64, values);
  tensor.shape = std::move(shape);
  return tensor;
}

absl::StatusOr<Tensor> Doubled(Model& model, const Tensor& x, const std::vector<int32_t>& extra) {
  KILN_ASSIGN_OR_RETURN(const auto outputs,
                        model.Infer(std::vector{x, VectorOf(DataType::kInt32, extra)}));
  return outputs[0];
}

class BoundedTest : public testing::TestWithParam<Backend> {};

INSTANTIATE_TEST_SUITE_P(Backends, BoundedTest, kEveryBackend, BackendName);

TEST_P(BoundedTest, TensorsAreDenseAndOfTheirTrueShapes) {
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(DoublingPlan(GetParam())));
  ASSERT_OK(model->Poison());
  const Tensor x = Int64s({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(Doubled(*model, x, {0, 0, 0}).value(), Int64s({2, 3}, {2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(Doubled(*model, x, {-1, 0, 0}).value(), Int64s({2, 2}, {2, 4, 8, 10}));
  EXPECT_EQ(Doubled(*model, x, {-3, 0, 0}).value(), Int64s({2, 0}, {}));
  EXPECT_EQ(Doubled(*model, Int64s({3, 1}, {1, 2, 3}), {0}).value(), Int64s({3, 1}, {2, 4, 6}));
}

TEST_P(BoundedTest, HighWordsDoNotOutlastAShorterRun) {
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(DoublingPlan(GetParam())));
  constexpr int64_t kLarge = int64_t{1} << 40;
  EXPECT_EQ(Doubled(*model, Int64s({2, 1}, {1, kLarge}), {0}).value(),
            Int64s({2, 1}, {2, 2 * kLarge}));
  EXPECT_EQ(Doubled(*model, Int64s({1, 1}, {1}), {0}).value(), Int64s({1, 1}, {2}));
  EXPECT_EQ(Doubled(*model, Int64s({2, 1}, {1, 2}), {0}).value(), Int64s({2, 1}, {2, 4}));
}

TEST_P(BoundedTest, BadLengthsAreRefusedByTheirDimensionsName) {
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(DoublingPlan(GetParam())));
  const Tensor x = Int64s({1, 2}, {1, 2});
  EXPECT_ERROR(Doubled(*model, Int64s({4, 1}, {1, 2, 3, 4}), {0}),
               "the dimension 'rows' is 4, but must be from 1 to its bound of 3");
  EXPECT_ERROR(Doubled(*model, Int64s({0, 1}, {}), {0}), "the dimension 'rows' is 0");
  EXPECT_ERROR(Doubled(*model, Int64s({2}, {1, 2}), {0}), "expected up to [3, 4], but got [2]");
  EXPECT_ERROR(Doubled(*model, x, {0}),
               R"('columns' is 2 in input 0 ("x"), but 1 in input 1 ("extra"))");
  EXPECT_ERROR(Doubled(*model, x, {3, 0}), "the dimension 'found' a length of 5");
  EXPECT_EQ(Doubled(*model, x, {0, 0}).value(), Int64s({1, 2}, {2, 4}));
}

TEST_P(BoundedTest, BoundMemoryNeedsRoomOnlyForTheTrueShape) {
  ASSERT_OK_AND_ASSIGN(const auto model, OpenAndLoad(DoublingPlan(GetParam())));
  std::array<int64_t, 4> x = {1, 2, 3, 4};
  std::array<int32_t, 2> extra = {-1, 0};
  std::array<int64_t, 2> y = {};
  ASSERT_OK(model->BindInput(0, MemoryOf(x)));
  ASSERT_OK(model->BindInput(1, MemoryOf(extra)));
  ASSERT_OK(model->BindOutput(0, MemoryOf(y)));
  EXPECT_ERROR(model->Run(), "input 0");
  ASSERT_OK(model->SetInputShape(0, Shape{2, 2}));
  ASSERT_OK(model->SetInputShape(1, Shape{2}));
  ASSERT_OK(model->Start());
  Shape shape(2);
  ASSERT_OK(model->GetOutputShape(0, shape));
  EXPECT_EQ(shape, (Shape{2, 1}));
  EXPECT_THAT(y, ElementsAre(2, 6));
  extra[0] = 0;
  EXPECT_ERROR(model->Run(), "output 0");
}

TEST_P(BoundedTest, EachModelOfAnEntryPointHasItsOwnLengths) {
  ASSERT_OK_AND_ASSIGN(const auto first, OpenAndLoad(DoublingPlan(GetParam())));
  ASSERT_OK_AND_ASSIGN(const auto second, first->OpenEntryPoint(""));
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_EQ(Doubled(*first, Int64s({1, 1}, {1}), {0}).value(), Int64s({1, 1}, {2}));
    EXPECT_EQ(Doubled(*second, Int64s({1, 2}, {1, 2}), {0, 0}).value(), Int64s({1, 2}, {2, 4}));
  }
}

}  // namespace
}  // namespace kiln
