#include "compiler/proof/model_check.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/testing.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/proof/check_inputs.h"
#include "plan_format/device/flat_file.h"
#include "plan_format/plan/companions_generated.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

class ModelCheckTest : public testing::Test {
 protected:
  // Leaves the check's inputs, and the right outputs for them.
  void Finish(const std::vector<NodeId>& float_outputs = {}) {
    ASSERT_OK_AND_ASSIGN(Graph graph, FinishWith(b_, float_outputs));
    ASSERT_OK_AND_ASSIGN(const PortForms forms, ApplyIoFormats({}, Backend::kOpenCl, graph));
    ASSERT_OK_AND_ASSIGN(check_, BuildModelCheck(graph, forms));
    plan_.inputs = DefineInputs(graph, forms);
    ASSERT_OK_AND_ASSIGN(inputs_, SelfCheckInputs(check_, plan_));
    ASSERT_OK_AND_ASSIGN(outputs_, Interpreter(graph).Run(inputs_));
    EXPECT_OK(JudgeInterpreter(graph, forms, check_));
  }

  absl::Status JudgeScaled(size_t output, float factor) const {
    std::vector<Tensor> outputs = outputs_;
    for (float& value : outputs[output].As<float>()) value *= factor;
    return JudgeSelfCheck(check_, plan_, outputs);
  }

  NodeId Integers(DataType type = DataType::kInt32) { return b_.Input("i", type, {200}); }
  std::pair<double, double> RangeOfInput(size_t index) const {
    const Tensor wide = Convert(inputs_.at(index), DataType::kFloat64).value();
    return {std::ranges::min(wide.As<double>()), std::ranges::max(wide.As<double>())};
  }

  GraphBuilder b_;
  Plan plan_;
  std::string check_;
  std::vector<Tensor> inputs_, outputs_;
};

TEST_F(ModelCheckTest, AFloorLoosensOnlyWhatItFeeds) {
  const NodeId x = FloatInput(b_, {400});
  const NodeId large = Mul(b_, x, 3001.7);
  Finish({Tanh(b_, x), Sub(b_, large, Floor(b_, large))});
  EXPECT_OK(JudgeScaled(0, 1.0001F));
  EXPECT_ERROR(JudgeScaled(0, 1.001F), "output 0 fails");
  EXPECT_OK(JudgeScaled(1, 1.02F));
  plan_.precision = Precision::kF16;
  EXPECT_OK(JudgeScaled(0, 1.01F));
  EXPECT_ERROR(JudgeScaled(0, 1.03F), "output 0 fails");
}

TEST_F(ModelCheckTest, AFloorThatRoundingCannotMoveLoosensNothing) {
  const NodeId halves = Mul(b_, Cast(b_, Integers(DataType::kUint8), ValueType::kFloat), 0.5);
  Finish({Floor(b_, halves)});
  EXPECT_ERROR(JudgeScaled(0, 1.001F), "output 0 fails");
}

TEST_F(ModelCheckTest, CancellationLoosensAnOutputButHalvesNeverExcuseMuch) {
  const NodeId x = FloatInput(b_, {400});
  Finish({Sub(b_, Add(b_, x, 1000.3), 1000.3)});
  EXPECT_OK(JudgeScaled(0, 1.005F));
  plan_.precision = Precision::kF16;
  EXPECT_ERROR(JudgeScaled(0, 1.1F), "output 0 fails");
}

TEST_F(ModelCheckTest, NansAndInfinitiesAreExpectedLikeNumbers) {
  const NodeId x = FloatInput(b_, {5000});
  Finish({Sqrt(b_, Sub(b_, x, 0.5)), Log(b_, Floor(b_, x))});
  EXPECT_ERROR(JudgeScaled(0, 1.01F), "output 0 fails");
  EXPECT_ERROR(JudgeScaled(1, -1), "output 1 fails");
  *std::ranges::find_if(outputs_[0].As<float>(), [](float y) { return std::isnan(y); }) = 0;
  EXPECT_ERROR(JudgeScaled(0, 1), "NaNs or infinities");
}

TEST_F(ModelCheckTest, IndicesSpanTheirTablesAndAMaskIsZerosAndOnes) {
  const NodeId words =
      Gather(b_, Counting(b_, {30000, 2}), Integers(DataType::kInt64), 0, Indices::kFromStart);
  const NodeId kinds =
      Gather(b_, Counting(b_, {2, 2}), Integers(DataType::kInt64), 0, Indices::kFromStart);
  const NodeId mask = Cast(b_, Integers(DataType::kInt64), ValueType::kFloat);
  Finish({Add(b_, words, kinds), Mul(b_, Sub(b_, 1, mask), -1e4)});
  EXPECT_EQ(RangeOfInput(0), std::pair(0.0, 29999.0));
  EXPECT_EQ(RangeOfInput(1), std::pair(0.0, 1.0));
  EXPECT_EQ(RangeOfInput(2), std::pair(0.0, 1.0));
}

TEST_F(ModelCheckTest, IntegerArithmeticGetsLargeValuesAndMustBeExact) {
  b_.Output("y", DataType::kInt32, FloorMod(b_, Mul(b_, Integers(), 3), 10007));
  Finish();
  EXPECT_LT(RangeOfInput(0).first, -1e9);
  EXPECT_GT(RangeOfInput(0).second, 1e9);
  ++outputs_[0].As<int32_t>()[17];
  EXPECT_ERROR(JudgeSelfCheck(check_, plan_, outputs_), "output 0 fails");
}

bool Suits(GraphBuilder& b, NodeId output, Precision precision) {
  Graph graph = FinishWith(b, {output}).value();
  const PortForms forms = ApplyIoFormats({}, Backend::kOpenCl, graph).value();
  return SuitsModelCheck(graph, forms, precision);
}

TEST_F(ModelCheckTest, AChoiceByFloatsIsLeftToTheKernelCheckOnlyWithHalves) {
  for (const Precision precision : {Precision::kF32, Precision::kF16}) {
    GraphBuilder b;
    const NodeId rows = Cast(b, Mul(b, FloatInput(b, {50}), 9), ValueType::kInt);
    const NodeId chosen = Gather(b, Counting(b, {10, 2}), rows, 0, Indices::kFromStart);
    EXPECT_EQ(Suits(b, chosen, precision), precision == Precision::kF32);
  }
  EXPECT_TRUE(Suits(b_, Tanh(b_, FloatInput(b_, {50})), Precision::kF16));
}

TEST_F(ModelCheckTest, SoIsAModelThatAcceptsNoSeededInputs) {
  const NodeId rows = Cast(b_, Sub(b_, FloatInput(b_, {50}), 100), ValueType::kInt);
  EXPECT_FALSE(
      Suits(b_, Gather(b_, Counting(b_, {10, 2}), rows, 0, Indices::kFromStart), Precision::kF32));
}

TEST_F(ModelCheckTest, IntegersAreNarrowedUntilTheModelAcceptsThem) {
  const NodeId rows = Add(b_, Integers(), 3);
  Finish({Gather(b_, Counting(b_, {100, 2}), rows, 0, Indices::kFromStart)});
  EXPECT_EQ(RangeOfInput(0), std::pair(0.0, 96.0));
}

// A library that knows only the first fields of the file reads one tolerance and no NaN.
TEST_F(ModelCheckTest, TheFirstFieldsAloneAllowARightPlan) {
  const NodeId x = FloatInput(b_, {400});
  const NodeId large = Mul(b_, x, 3001.7);
  Finish({Sqrt(b_, Sub(b_, x, 0.5)), Sub(b_, large, Floor(b_, large))});
  const FlatFile<fb::SelfCheck> file(check_, "KCHK");
  const auto& outputs = *file.root()->outputs();
  EXPECT_EQ(file.root()->inputs()->size(), 0);
  EXPECT_GE(file.root()->tolerance(), outputs[1]->half_tolerance());
  EXPECT_LT(outputs[0]->norm(), 0);
  EXPECT_GT(outputs[0]->values()->size(), 100);
  for (const double value : *outputs[0]->values()) EXPECT_TRUE(std::isfinite(value));
}

}  // namespace
}  // namespace kiln
