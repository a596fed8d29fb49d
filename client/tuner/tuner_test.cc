#include "client/tuner/tuner.h"

#include <cmath>
#include <map>

#include "absl/strings/numbers.h"
#include "client/tuner/checking.h"
#include "client/tuner/trial_support.h"
#include "plan_format/plan/sample_plan.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/support/status_macros.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A plan for FakeDevice, with an operation for each behaviour. A number copies the input to the
// output in that many microseconds; "wrong" writes other values, "idle" writes nothing, "crash"
// fails to run and "broken" fails to build.
std::string FakePlan(const std::vector<std::string>& behaviours) {
  Plan plan = SamplePlan();
  plan.operations.resize(behaviours.size(), plan.operations[1]);
  for (size_t i = 0; i < behaviours.size(); ++i) plan.operations[i].description = behaviours[i];
  return EncodePlan(plan);
}

class FakeModel : public Model {
 public:
  explicit FakeModel(const Plan& plan) : inputs_(plan.inputs), operations_(plan.operations) {}

  const std::vector<IoDefinition>& inputs() const override { return inputs_; }
  const std::vector<IoDefinition>& outputs() const override { return inputs_; }
  absl::Status SetInput(int /*index*/, const Tensor& tensor) override {
    input_ = *Convert(tensor, DataType::kFloat32);
    return absl::OkStatus();
  }
  absl::StatusOr<std::unique_ptr<Model>> OpenEntryPoint(const std::string& /*name*/) override {
    return absl::UnimplementedError("");
  }
  absl::Status SetInputShape(int, std::span<const int64_t>) override {
    return absl::UnimplementedError("");
  }
  absl::Status GetOutputShape(int, std::span<int64_t>) override {
    return absl::UnimplementedError("");
  }
  MemoryUse memory() const override { return {}; }
  absl::Status BindInput(int, const TensorObject&) override { return absl::UnimplementedError(""); }
  absl::Status BindOutput(int, const TensorObject&) override {
    return absl::UnimplementedError("");
  }
  absl::Status RunWithin(absl::Duration) override { return RunOperation(0); }
  absl::Status StartBetween(const Semaphores&) override { return absl::UnimplementedError(""); }
  absl::Status StartFenced(int, int*) override { return absl::UnimplementedError(""); }
  absl::StatusOr<Recording> Record(void*) override { return absl::UnimplementedError(""); }
  absl::StatusOr<bool> Wait(absl::Duration) override { return absl::UnimplementedError(""); }
  void LimitWorkInFlight(uint32_t) override {}
  absl::StatusOr<Tensor> GetOutput(int /*index*/) override { return output_; }
  absl::Status ResetState() override { return absl::OkStatus(); }
  absl::StatusOr<std::vector<OperationTime>> Profile(int /*runs*/) override {
    std::vector<OperationTime> times;
    for (int i = 0; i < std::ssize(operations_); ++i) {
      KILN_ASSIGN_OR_RETURN(times.emplace_back().duration, Behave(i));
    }
    return times;
  }
  absl::Status Poison() override {
    std::ranges::fill(output_.bytes, 0xff);
    return absl::OkStatus();
  }

  absl::Status RunOperation(int index) override { return Behave(index).status(); }
  absl::StatusOr<absl::Duration> TimeOperation(int index, int /*repeats*/) override {
    // Alone, every operation flatters itself.
    KILN_RETURN_IF_ERROR(Behave(index).status());
    return absl::Nanoseconds(1);
  }

 private:
  absl::StatusOr<absl::Duration> Behave(int index) {
    const std::string& behaviour = operations_[index].description;
    if (behaviour == "crash") return absl::InternalError("the launch failed");
    if (behaviour != "idle") output_ = input_;
    if (behaviour == "wrong") output_.As<float>().back() += 100;
    int microseconds = 0;
    return absl::Microseconds(absl::SimpleAtoi(behaviour, &microseconds) ? microseconds : 1);
  }

  std::vector<IoDefinition> inputs_;
  std::vector<GPUOperation> operations_;
  Tensor input_;
  Tensor output_;
};

struct FakeDevice : Device {
  const GpuInfo& info() const override { return gpu; }
  absl::StatusOr<std::unique_ptr<Model>> LoadWith(const Plan& plan,
                                                  const BinaryExchange& /*binaries*/) override {
    ++loads;
    if (std::ranges::count(plan.operations, "broken", &GPUOperation::description) > 0) {
      return absl::InternalError("a kernel does not build");
    }
    return std::make_unique<FakeModel>(plan);
  }

  GpuInfo gpu;
  int loads = 0;
};

// What the fake source proposes, and what it was told.
struct Script {
  std::vector<TuningTask> kernels;
  std::optional<std::string> candidate;
  // Another tuner holds these, and records each when it has been asked for twice.
  std::map<std::string, int> held;
  std::vector<std::string> reported;
  std::optional<PlanComparison> confirmed;
};

class FakeSession : public TuningSession {
 public:
  explicit FakeSession(Script& script) : script_(script) {}

  absl::StatusOr<std::vector<TuningTask>> Propose(uint32_t /*max_configs*/) override {
    return script_.kernels;
  }
  absl::StatusOr<Grant> Claim(const std::string& work) override {
    if (!script_.held.contains(work)) return Grant{true};
    if (++script_.held[work] < 3) return Grant{false};
    Record(work);
    return Grant{true};
  }
  absl::StatusOr<SharedBytes> GetTrial(const std::string& key,
                                       std::span<const std::string> configs) override {
    if (key == "gone") return absl::AbortedError("no such kernel");
    if (key == "cuts") return SharedBytes(FakePlan({configs[0]}));
    std::vector<std::string> behaviours = {"100"};
    behaviours.insert(behaviours.end(), configs.begin(), configs.end());
    return SharedBytes(FakePlan(behaviours));
  }
  absl::StatusOr<std::string> Report(const std::string& key,
                                     std::span<const Measurement> measurements) override {
    script_.reported.push_back(key);
    Record(key);
    return measurements[0].config;
  }
  absl::StatusOr<std::optional<SharedBytes>> GetCandidate() override {
    return std::optional<SharedBytes>(script_.candidate);
  }
  // The model copies its input.
  absl::StatusOr<std::string> GetCandidateCheck() override {
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, SeededInputs(SamplePlan().inputs, 0));
    return EncodeSelfCheck(inputs, inputs, /*tolerance=*/1e-3);
  }
  absl::StatusOr<bool> Confirm(const PlanComparison& comparison) override {
    script_.confirmed = comparison;
    return comparison.correct;
  }

 private:
  void Record(const std::string& key) {
    std::erase_if(script_.kernels, [&](const auto& kernel) { return kernel.key == key; });
  }

  Script& script_;
};

class TunerTest : public testing::Test, public PlanSource {
 protected:
  absl::StatusOr<FetchedPlan> GetPlan(const PlanRequest& /*request*/) override {
    return FetchedPlan{PlanFile::Split(SharedBytes(current_)).value(), Digest::Of(current_)};
  }
  absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(
      const PlanRequest& /*request*/) override {
    return std::make_unique<FakeSession>(script_);
  }

  void Propose(const std::string& key, std::vector<std::string> configs) {
    script_.kernels.push_back({key, "kernel " + key, 1, std::move(configs), key == "cuts"});
  }
  absl::StatusOr<TuningSummary> RunTuner(const TunerOptions& options = {}) {
    return Tune(*this, {ModelRef::FromBytes(SharedBytes("model"))}, device_, options);
  }

  std::string current_ = FakePlan({"10"});
  Script script_;
  FakeDevice device_;
};

TEST_F(TunerTest, MeasuresEachKernelInOrderWithOneLoad) {
  Propose("a", {"7", "3"});
  Propose("b", {"4", "5"});
  std::vector<std::string> shown;
  const auto show = [&](const TuningProgress& now) {
    if (now.is_repeat) return;
    shown.push_back(absl::StrCat(now.kernels_done, "/", now.kernels_total, " ", now.activity));
  };
  ASSERT_OK_AND_ASSIGN(const TuningSummary summary, RunTuner({.on_progress = show}));
  EXPECT_THAT(shown, ElementsAre("0/2 kernel a", "1/2 kernel b", "2/2 whole plan"));
  EXPECT_THAT(script_.reported, ElementsAre("a", "b"));
  EXPECT_EQ(summary.kernels[0].measurements[0].time_us, 7);
  EXPECT_EQ(summary.kernels[0].measurements[1].time_us, 3);
  EXPECT_EQ(device_.loads, 2);
}

TEST_F(TunerTest, BadConfigsAreReportedAndSpareTheOthers) {
  Propose("a", {"7", "idle", "wrong", "crash", "broken", "3"});
  ASSERT_OK_AND_ASSIGN(const TuningSummary summary, RunTuner());
  std::vector<std::string> failures;
  for (const Measurement& found : summary.kernels[0].measurements)
    failures.push_back(found.failure);
  EXPECT_THAT(failures, ElementsAre("", HasSubstr("nan"), HasSubstr("element 11"),
                                    "the launch failed", "a kernel does not build", ""));
}

TEST_F(TunerTest, AKernelWithoutACorrectConfigIsTriedOnceAndNotRecorded) {
  Propose("a", {"wrong", "broken"});
  Propose("b", {"1", "2"});
  ASSERT_OK_AND_ASSIGN(const TuningSummary summary, RunTuner());
  ASSERT_EQ(summary.kernels.size(), 2);
  EXPECT_EQ(summary.kernels[0].winner, "");
  EXPECT_THAT(script_.reported, ElementsAre("b"));
}

TEST_F(TunerTest, WaitsForAKernelThatAnotherTunerHoldsAndDoesNotRepeatIt) {
  Propose("a", {"1", "2"});
  Propose("b", {"1", "2"});
  script_.held["a"] = 0;
  ASSERT_OK_AND_ASSIGN(const TuningSummary summary, RunTuner());
  EXPECT_THAT(script_.reported, ElementsAre("b"));
  EXPECT_EQ(summary.kernels_left, 0);
}

TEST_F(TunerTest, WholePlansAreCheckedAgainstTheFirstThatRuns) {
  Propose("cuts", {"broken", "1", "wrong", "2"});
  ASSERT_OK_AND_ASSIGN(const TuningSummary summary, RunTuner());
  EXPECT_TRUE(summary.kernels.empty());
  std::vector<std::string> failures;
  for (const Measurement& found : summary.whole_plans.at(0).measurements) {
    failures.push_back(found.failure);
  }
  EXPECT_THAT(failures, ElementsAre("a kernel does not build", "", HasSubstr("element 11"), ""));
}

TEST_F(TunerTest, KernelsWaitForCutsThatAnotherTunerHolds) {
  Propose("cuts", {"1", "2"});
  Propose("a", {"1", "2"});
  script_.held["cuts"] = 0;
  const auto check = [&](const TuningProgress& now) {
    EXPECT_TRUE(now.is_repeat || script_.held["cuts"] == 3);
  };
  ASSERT_OK(RunTuner({.on_progress = check}));
  EXPECT_THAT(script_.reported, ElementsAre("a"));
}

TEST_F(TunerTest, FailedCutsAndVanishedKernelsSpareTheRest) {
  Propose("cuts", {"broken", "crash"});
  Propose("gone", {"1", "2"});
  Propose("a", {"1", "2"});
  ASSERT_OK(RunTuner());
  EXPECT_THAT(script_.reported, ElementsAre("a"));
}

TEST(ShareBuildTimeTest, FollowsTheSizeOfTheSource) {
  std::vector<Measurement> measurements(2);
  ShareBuildTime(absl::Milliseconds(400), {{1000.0, 3000.0}}, measurements);
  EXPECT_EQ(measurements[0].build_ms, 100);
  EXPECT_EQ(measurements[1].build_ms, 300);
}

TEST_F(TunerTest, WithoutBudgetItStillConfirmsWhatTheRecordsGive) {
  Propose("a", {"1", "2"});
  script_.candidate = FakePlan({"5"});
  ASSERT_OK_AND_ASSIGN(const TuningSummary summary, RunTuner({.budget = absl::ZeroDuration()}));
  EXPECT_EQ(summary.kernels_left, 1);
  EXPECT_TRUE(summary.promoted);
  EXPECT_EQ(script_.confirmed.value().current, Digest::Of(FakePlan({"10"})));
  EXPECT_EQ(script_.confirmed.value().candidate, Digest::Of(FakePlan({"5"})));
}

TEST_F(TunerTest, APlanWithOtherOutputsIsNotCorrect) {
  script_.candidate = FakePlan({"wrong"});
  ASSERT_OK_AND_ASSIGN(const TuningSummary summary, RunTuner());
  EXPECT_FALSE(script_.confirmed.value().correct);
  EXPECT_THAT(summary.plan_failure, HasSubstr("output 0"));
}

TEST_F(TunerTest, ARightPlanReplacesAWrongOneWhateverTheirTimes) {
  current_ = FakePlan({"wrong"});
  script_.candidate = FakePlan({"500"});
  ASSERT_OK(RunTuner());
  EXPECT_TRUE(script_.confirmed.value().current_is_wrong);
  EXPECT_TRUE(script_.confirmed.value().CandidateWins());
}

TEST_F(TunerTest, APlanIsNotCorrectForAgreeingWithAWrongOne) {
  current_ = FakePlan({"wrong"});
  script_.candidate = FakePlan({"wrong", "1"});
  ASSERT_OK(RunTuner());
  EXPECT_FALSE(script_.confirmed.value().correct);
}

TEST_F(TunerTest, RefusesADeviceOfAnotherClass) {
  device_.gpu.name = "another";
  EXPECT_ERROR(RunTuner(), "its own class");
}

bool Agree(const std::vector<float>& expected, const std::vector<float>& actual,
           const Tolerance& tolerance, DataType type = DataType::kFloat32) {
  const auto make = [&](const std::vector<float>& values) {
    Tensor tensor = Tensor::Zeros(DataType::kFloat32, {std::ssize(values)});
    std::ranges::copy(values, tensor.As<float>().begin());
    return std::vector{*Convert(tensor, type)};
  };
  return CheckAgreement(make(expected), make(actual), tolerance).ok();
}

TEST(CheckAgreementTest, NansAndInfinitiesAgreeOnlyWithThemselves) {
  const Tolerance tolerance = KernelTolerance(Precision::kF32);
  EXPECT_TRUE(Agree({NAN, INFINITY, 1}, {-NAN, INFINITY, 1.00001}, tolerance));
  EXPECT_FALSE(Agree({NAN, 1}, {1, 1}, tolerance));
  EXPECT_FALSE(Agree({1, 1}, {NAN, 1}, tolerance));
  EXPECT_FALSE(Agree({INFINITY, 1}, {1e30, 1}, tolerance));
  EXPECT_FALSE(Agree({INFINITY, 1}, {INFINITY, 2}, tolerance));
}

TEST(CheckAgreementTest, TheBoundFollowsPrecisionAndScale) {
  EXPECT_FALSE(Agree({1, 0}, {1.002, 0}, KernelTolerance(Precision::kF32)));
  EXPECT_TRUE(Agree({1, 0}, {1.002, 0}, KernelTolerance(Precision::kF16)));
  EXPECT_FALSE(Agree({1e-9, 0}, {2e-9, 0}, KernelTolerance(Precision::kF32)));
}

TEST(CheckAgreementTest, EveryBitOfALongCounts) {
  Tensor large = Tensor::Zeros(DataType::kInt64, {1});
  large.As<int64_t>()[0] = int64_t{1} << 60;
  Tensor next = large;
  ++next.As<int64_t>()[0];
  EXPECT_ERROR(CheckAgreement(large, next, PlanTolerance(Precision::kF16)), "differs");
}

TEST(CheckAgreementTest, OnlyQuantisedIntegersMayDiffer) {
  const Tolerance tolerance = PlanTolerance(Precision::kF32);
  EXPECT_TRUE(Agree({100}, {101}, tolerance, DataType::kUint8));
  EXPECT_FALSE(Agree({100}, {110}, tolerance, DataType::kUint8));
  EXPECT_FALSE(Agree({10000}, {10001}, tolerance, DataType::kInt32));
}

}  // namespace
}  // namespace kiln
