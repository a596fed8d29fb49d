#include <cmath>

#include "plan_format/plan/binaries.h"
#include "plan_format/plan/sample_plan.h"
#include "plan_format/plan/seeded_values.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

Tensor Ramp(int64_t count) {
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, {count});
  for (int64_t i = 0; i < count; ++i) tensor.As<float>()[i] = static_cast<float>(i % 7 + 1);
  return tensor;
}

class SelfCheckTest : public testing::Test {
 protected:
  absl::Status Judge(const Tensor& output) const {
    return JudgeSelfCheck(check_, plan_, {&output, 1});
  }

  Plan plan_ = {.precision = Precision::kF32};
  Tensor output_ = Ramp(100'000);
  std::string check_ = [this] {
    ExpectedOutput expected = Summarize(output_, 512);
    expected.tolerance = {.with_floats = 2e-3, .with_halves = 5e-2};
    return EncodeMeasuredCheck({}, {&expected, 1});
  }();
};

TEST_F(SelfCheckTest, IsSmallAndAllowsWhatThePrecisionDoes) {
  EXPECT_LT(check_.size(), 8000);
  EXPECT_OK(Judge(output_));
  for (float& value : output_.As<float>()) value *= 1.01F;
  EXPECT_TRUE(absl::IsDataLoss(Judge(output_)));
  plan_.precision = Precision::kF16;
  EXPECT_OK(Judge(output_));
}

TEST_F(SelfCheckTest, OneWildValueFailsWhetherOrNotItIsSampled) {
  for (const float wild : {NAN, INFINITY, 1e6F}) {
    Tensor changed = output_;
    changed.As<float>()[12345] = wild;
    EXPECT_ERROR(Judge(changed), "output 0 fails the self-check");
  }
}

TEST_F(SelfCheckTest, ADamagedOrForeignCheckIsNoVerdict) {
  EXPECT_TRUE(absl::IsInvalidArgument(Judge(Ramp(10))));
  check_.resize(100);
  EXPECT_TRUE(absl::IsInvalidArgument(Judge(output_)));
}

TEST_F(SelfCheckTest, APublishersInputsAndToleranceAreUsed) {
  const Tensor input = Ramp(4);
  plan_.inputs = {{.type = DataType::kFloat32, .shape = {4}}};
  check_ = EncodeSelfCheck({&input, 1}, {&output_, 1}, 0.2).value();
  EXPECT_EQ(SelfCheckInputs(check_, plan_).value().at(0).bytes, input.bytes);
  for (float& value : output_.As<float>()) value *= 1.1F;
  EXPECT_OK(Judge(output_));
}

TEST(SeededInputsTest, AreFixedBecauseStoredChecksDependOnThem) {
  const IoDefinition bytes = {.type = DataType::kUint8, .shape = {4}};
  EXPECT_THAT(SeededInputs({&bytes, 1}, 0).value().at(0).bytes,
              testing::ElementsAre(106, 255, 184, 238));
}

TEST(SeededValuesTest, AreFixedBecauseStoredChecksDependOnThem) {
  // The first number of SplitMix64 from the state 0.
  EXPECT_EQ(SeededBits(0, 0), 0xe220a8397b1dcdaf);
  const SeededValues values = {.least = 10, .most = 17, .unit = 0.5, .has_signs = true};
  EXPECT_EQ(values.At(0), -8.5);
}

TEST(BinariesTest, ServeOtherWeightsButNoOtherCodeOrDriver) {
  Plan plan = SamplePlan();
  GpuInfo gpu = {.driver = {"1.0"}};
  std::vector<ProgramBinary> programs(1, {.bytes = "code"});
  for (uint32_t i = 0; i < plan.kernels.size(); ++i) programs[0].kernels.push_back(i);
  const std::string file = EncodeBinaries(programs, plan, gpu);
  plan.constants.clear();
  EXPECT_EQ(DecodeBinaries(file, plan, gpu).value(), programs);

  EXPECT_FALSE(DecodeBinaries(file, plan, {.driver = {"1.1"}}).ok());
  EXPECT_FALSE(DecodeBinaries(file.substr(0, 20), plan, gpu).ok());
  EXPECT_FALSE(DecodeBinaries(EncodeBinaries({}, plan, gpu), plan, gpu).ok());
  plan.kernels[0].source += " ";
  EXPECT_FALSE(DecodeBinaries(file, plan, gpu).ok());
}

}  // namespace
}  // namespace kiln
