#include "client/cli/local/local_source.h"
#include "client/cli/local/record_transfer.h"
#include "client/tuner/tuner.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

constexpr uint32_t kConfigs = 3;

// Reports made-up times by which each kernel's second config wins.
void ReportSecondConfigs(TuningSession& session) {
  ASSERT_OK_AND_ASSIGN(const std::vector<KernelProposal> kernels, session.Propose(kConfigs));
  ASSERT_FALSE(kernels.empty());
  for (const KernelProposal& kernel : kernels) {
    std::vector<Measurement> measurements;
    for (const std::string& config : kernel.configs) measurements.push_back({config, "", 10});
    measurements[1].time_us = 5;
    EXPECT_EQ(session.Report(kernel.key, measurements).value(), kernel.configs[1]);
  }
}

// Each test runs against a server, and against the local source.
class TuningTest : public ServiceTest, public testing::WithParamInterface<bool> {
 protected:
  // Another device of the fleet, or another process on the same cache folder.
  std::unique_ptr<PlanSource> NewSource() {
    return GetParam() ? Client(std::to_string(++devices_)) : OpenLocalSource(CacheOf("local"));
  }
  Digest Served() { return Digest::Of(NewSource()->GetPlan(request_).value().file); }

  // Leaves a candidate waiting, and describes it as correct and faster.
  PlanComparison Prepare() {
    const Digest current = Served();
    source_ = NewSource();
    session_ = source_->StartTuning(request_).value();
    ReportSecondConfigs(*session_);
    return {current, Digest::Of(session_->GetCandidate().value().value()), true, 20, 10};
  }

  int devices_ = 0;
  std::unique_ptr<PlanSource> source_;
  std::unique_ptr<TuningSession> session_;
};

TEST_P(TuningTest, OnlyAConfirmationMovesThePointer) {
  const PlanComparison comparison = Prepare();
  EXPECT_EQ(Served(), comparison.current);
  EXPECT_TRUE(session_->Confirm(comparison).value());
  StartServer();
  EXPECT_EQ(Served(), comparison.candidate);
  EXPECT_TRUE(session_->Propose(kConfigs).value().empty());
  EXPECT_FALSE(session_->GetCandidate().value().has_value());
}

TEST_P(TuningTest, ASlowerCandidateIsNotServed) {
  PlanComparison comparison = Prepare();
  comparison.candidate_us = 21;
  EXPECT_FALSE(session_->Confirm(comparison).value());
  EXPECT_EQ(Served(), comparison.current);
}

TEST_P(TuningTest, AWrongCandidateIsNotServedEvenAfterEviction) {
  PlanComparison comparison = Prepare();
  comparison.correct = false;
  EXPECT_FALSE(session_->Confirm(comparison).value());
  EXPECT_FALSE(session_->GetCandidate().value().has_value());
  if (GetParam()) {
    ASSERT_OK(admin_->RemovePlan(comparison.current));
  } else {
    ASSERT_GT(std::filesystem::remove_all(CacheOf("local") / "local/plans"), 0);
  }
  EXPECT_EQ(Served(), comparison.current);
}

TEST_P(TuningTest, AComparisonOfOtherPlansIsAborted) {
  const PlanComparison comparison = Prepare();
  EXPECT_ERROR(session_->Confirm({Digest(), comparison.candidate, true}), "the current plan");
  EXPECT_ERROR(session_->Confirm({comparison.current, Digest(), true}), "the candidate plan");
  EXPECT_ERROR(session_->GetTrial("no such key", {}), "no kernel");
  EXPECT_EQ(Served(), comparison.current);
}

TEST_P(TuningTest, RecordsCarryToOtherWeightsButNotToOtherDevices) {
  Prepare();
  const auto tuned_kernels = [&](const PlanRequest& request) {
    return DecodePlan(NewSource()->GetPlan(request).value().file).value().tuned_kernels;
  };
  EXPECT_GT(tuned_kernels(RequestFor(SmallModel(1))), 0);
  request_.gpu.name = "Anvil";
  EXPECT_EQ(tuned_kernels(request_), 0);
}

TEST_P(TuningTest, ARealDeviceMeasuresOnceForAll) {
  const Backend backend = GetParam() ? Backend::kOpenCl : Backend::kOpenGl;
  ASSERT_OK_AND_ASSIGN(const std::unique_ptr<Device> device, Device::Open({backend}));
  request_.gpu = device->info();
  ASSERT_OK_AND_ASSIGN(const TuningSummary first,
                       Tune(*NewSource(), request_, *device, {.max_configs = kConfigs}));
  ASSERT_FALSE(first.kernels.empty());
  for (const TunedKernel& kernel : first.kernels) {
    for (const Measurement& found : kernel.measurements) {
      EXPECT_EQ(found.failure, "") << kernel.proposal.description << " " << found.config;
    }
  }
  const PlanComparison comparison = first.comparison.value();
  EXPECT_TRUE(comparison.correct) << first.plan_failure;
  EXPECT_EQ(first.promoted, comparison.candidate_us <= comparison.current_us);
  EXPECT_EQ(Served(), first.promoted ? comparison.candidate : comparison.current);

  ASSERT_OK_AND_ASSIGN(const TuningSummary second,
                       Tune(*NewSource(), request_, *device, {.max_configs = kConfigs}));
  EXPECT_TRUE(second.kernels.empty());
}

INSTANTIATE_TEST_SUITE_P(, TuningTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Remote" : "Local"; });

TEST(LocalTuningTest, ExportedRecordsGiveTheTunedPlanElsewhere) {
  const ScratchFolder here;
  const ScratchFolder there;
  const PlanRequest request = RequestFor(SmallModel());
  ASSERT_OK(OpenLocalSource(there.path())->GetPlan(request));
  const std::unique_ptr<PlanSource> source = OpenLocalSource(here.path());
  ASSERT_OK_AND_ASSIGN(const auto session, source->StartTuning(request));
  ReportSecondConfigs(*session);

  ASSERT_OK(ImportRecords(there.path(), ExportRecords(here.path()).value()));
  EXPECT_TRUE(OpenLocalSource(there.path())->GetPlan(request).value().file ==
              session->GetCandidate().value());
}

TEST(LocalTuningTest, AClaimLastsUntilTheNextOneOrTheEndOfTheSession) {
  const ScratchFolder cache;
  const std::unique_ptr<PlanSource> source = OpenLocalSource(cache.path());
  ASSERT_OK_AND_ASSIGN(auto first, source->StartTuning(RequestFor(SmallModel(0))));
  ASSERT_OK_AND_ASSIGN(const auto second, source->StartTuning(RequestFor(SmallModel(1))));
  EXPECT_TRUE(first->Claim("a").value());
  EXPECT_FALSE(second->Claim("a").value());
  EXPECT_TRUE(first->Claim(kWholePlan).value());
  EXPECT_TRUE(second->Claim(kWholePlan).value());
  EXPECT_TRUE(first->Claim("a").value());
  first.reset();
  EXPECT_TRUE(second->Claim("a").value());
}

}  // namespace
}  // namespace kiln
