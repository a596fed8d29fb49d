#include <set>

#include "absl/time/clock.h"
#include "client/cli/local/local_source.h"
#include "client/cli/local/record_transfer.h"
#include "client/tuner/tuner.h"
#include "compiler/compiler.h"
#include "plan_format/protocol/wire.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

constexpr uint32_t kConfigs = 3;

// Reports made-up times by which the second config wins, or by which a launch costs the least.
std::string ReportSecondConfig(TuningSession& session, const TuningTask& proposal) {
  std::vector<Measurement> measurements;
  for (const std::string& config : proposal.configs) measurements.push_back({config, "", 10});
  measurements[1].time_us = 5;
  return session.Report(proposal.key, measurements).value();
}

TuningTask Next(TuningSession& session) { return session.Propose(kConfigs).value().at(0); }

void ReportSecondConfigs(TuningSession& session) {
  while (Next(session).whole_plans) ReportSecondConfig(session, Next(session));
  ASSERT_OK_AND_ASSIGN(const std::vector<TuningTask> kernels, session.Propose(kConfigs));
  for (const TuningTask& kernel : kernels) {
    EXPECT_EQ(ReportSecondConfig(session, kernel), kernel.configs[1]);
  }
}

// Each test runs against a server, and against the local source.
class TuningTest : public ServiceTest, public testing::WithParamInterface<bool> {
 protected:
  // Another device of the fleet, or another process on the same cache folder.
  std::shared_ptr<PlanSource> NewSource() {
    return GetParam() ? std::shared_ptr<PlanSource>(Client(std::to_string(++devices_)))
                      : LocalSource::Open(CacheOf("local")).value();
  }
  Digest Served() { return Digest::Of(Joined(NewSource()->GetPlan(request_).value().file)); }

  // Leaves a candidate waiting, and describes it as correct and faster.
  PlanComparison Prepare() {
    const Digest current = Served();
    source_ = NewSource();
    session_ = source_->StartTuning(request_).value();
    ReportSecondConfigs(*session_);
    return {current, Digest::Of(session_->GetCandidate().value()->view()), true, 20, 10};
  }

  int devices_ = 0;
  std::shared_ptr<PlanSource> source_;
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
    ASSERT_OK(Ask<v1::RemovePlanRequest>("plan: '" + comparison.current.Hex() + "'"));
  } else {
    ASSERT_GT(std::filesystem::remove_all(CacheOf("local") / "local/files"), 0);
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
    return NewSource()->GetPlan(request).value().file.Decode().value().tuned_kernels;
  };
  EXPECT_GT(tuned_kernels(RequestFor(SmallModel(1))), 0);
  request_.gpu.name = "Anvil";
  EXPECT_EQ(tuned_kernels(request_), 0);
}

TEST_P(TuningTest, TheLaunchCostComesFirstThenTheStorageTheCutsAndTheirKernels) {
  request_ = RequestFor(SmallModel(0, 8, 3));
  source_ = NewSource();
  session_ = source_->StartTuning(request_).value();
  const TuningTask launch = Next(*session_);
  ASSERT_EQ(launch.key, kLaunchCostKey);
  ASSERT_OK_AND_ASSIGN(const SharedBytes floor, session_->GetTrial(launch.key, {{"64 launches"}}));
  EXPECT_EQ(DecodePlan(floor.view()).value().operations.size(), 64);
  EXPECT_EQ(ReportSecondConfig(*session_, launch), "0.1");
  EXPECT_EQ(
      session_->Report(launch.key, {{{"16 launches", "", 1}, {"64 launches", "", 99}}}).value(),
      "0.1");

  const TuningTask storage = Next(*session_);
  ASSERT_THAT(storage.configs, testing::ElementsAre("buffer", "texture"));
  EXPECT_EQ(ReportSecondConfig(*session_, storage), "texture");

  const TuningTask cuts = Next(*session_);
  ASSERT_TRUE(cuts.whole_plans);
  EXPECT_ERROR(session_->GetTrial(cuts.key, {{"chains 7-9"}}), "not proposed");
  EXPECT_ERROR(session_->GetTrial(cuts.key, cuts.configs), "one config");
  ASSERT_OK_AND_ASSIGN(const SharedBytes file, session_->GetTrial(cuts.key, {&cuts.configs[1], 1}));
  EXPECT_EQ(ReportSecondConfig(*session_, cuts), cuts.configs[1]);
  EXPECT_EQ(Served(), Digest::Of(file.view()));

  std::set<std::string> keys;
  ASSERT_OK_AND_ASSIGN(const Plan plan, DecodePlan(file.view()));
  EXPECT_EQ(plan.storage, StorageType::kTexture);
  for (const GPUOperation& operation : plan.operations) {
    keys.insert(operation.tuning_keys.begin(), operation.tuning_keys.end());
  }
  ASSERT_OK_AND_ASSIGN(const std::vector<TuningTask> kernels, session_->Propose(kConfigs));
  EXPECT_EQ(kernels.size(), keys.size());
  for (const TuningTask& kernel : kernels) EXPECT_TRUE(keys.contains(kernel.key));
}

TEST_P(TuningTest, AQuickerBuildDecidesBetweenEqualSpeeds) {
  source_ = NewSource();
  session_ = source_->StartTuning(request_).value();
  const TuningTask kernel = session_->Propose(kConfigs).value().back();
  const std::vector<Measurement> measurements = {{kernel.configs.at(0), "", 20, 100},
                                                 {kernel.configs.at(1), "", 10, 900},
                                                 {kernel.configs.at(2), "", 10.1, 100}};
  EXPECT_EQ(session_->Report(kernel.key, measurements).value(), kernel.configs[2]);
}

TEST_P(TuningTest, AGainWithinTheNoiseIsNotBelieved) {
  PlanComparison comparison = Prepare();
  comparison.noise = 1.5;
  EXPECT_FALSE(session_->Confirm(comparison).value());
}

TEST_P(TuningTest, AClaimLastsUntilTheNextOneOrTheEndOfTheSession) {
  source_ = NewSource();
  ASSERT_OK_AND_ASSIGN(auto first, source_->StartTuning(RequestFor(SmallModel(0))));
  ASSERT_OK_AND_ASSIGN(const auto second, source_->StartTuning(RequestFor(SmallModel(1))));
  EXPECT_TRUE(first->Claim("a").value().is_granted);
  EXPECT_TRUE(first->Claim("a/part").value().is_granted);
  EXPECT_FALSE(second->Claim("a").value().is_granted);
  EXPECT_TRUE(first->Claim(kWholePlan).value().is_granted);
  EXPECT_TRUE(second->Claim(kWholePlan).value().is_granted);
  EXPECT_TRUE(first->Claim("a").value().is_granted);
  first.reset();
  EXPECT_TRUE(second->Claim("a").value().is_granted);
}

TEST_P(TuningTest, ARealDeviceMeasuresOnceForAll) {
  const Backend backend = GetParam() ? Backend::kOpenCl : Backend::kOpenGl;
  ASSERT_OK_AND_ASSIGN(const std::unique_ptr<Device> device, Device::Open({backend}));
  request_.gpu = device->info();
  ASSERT_OK_AND_ASSIGN(const TuningSummary first,
                       Tune(*NewSource(), request_, *device, {.max_configs = kConfigs}));
  ASSERT_FALSE(first.kernels.empty());
  EXPECT_GT(std::stod(first.whole_plans.at(0).winner), 0);
  for (const TunedChoice& kernel : first.kernels) {
    for (const Measurement& found : kernel.measurements) {
      EXPECT_EQ(found.failure, "") << kernel.proposal.description << " " << found.config;
    }
  }
  const PlanComparison comparison = first.comparison.value();
  EXPECT_TRUE(comparison.correct) << first.plan_failure;
  EXPECT_EQ(first.promoted, comparison.CandidateWins());
  EXPECT_EQ(Served(), first.promoted ? comparison.candidate : comparison.current);

  ASSERT_OK_AND_ASSIGN(const TuningSummary second,
                       Tune(*NewSource(), request_, *device, {.max_configs = kConfigs}));
  EXPECT_TRUE(second.kernels.empty());
  EXPECT_TRUE(second.whole_plans.empty());
}

INSTANTIATE_TEST_SUITE_P(, TuningTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Remote" : "Local"; });

TEST(LocalTuningTest, ExportedRecordsGiveTheTunedPlanElsewhere) {
  const ScratchFolder here;
  const ScratchFolder there;
  const PlanRequest request = RequestFor(SmallModel());
  ASSERT_OK(LocalSource::Open(there.path()).value()->GetPlan(request));
  const auto source = LocalSource::Open(here.path()).value();
  ASSERT_OK_AND_ASSIGN(const auto session, source->StartTuning(request));
  ReportSecondConfigs(*session);

  ASSERT_OK(ImportRecords(there.path(), ExportRecords(here.path()).value()));
  EXPECT_TRUE(Joined(LocalSource::Open(there.path()).value()->GetPlan(request).value().file) ==
              session->GetCandidate().value()->view());
}

TEST_F(ServiceTest, AServerImportsAndExportsWhatALocalCacheDoes) {
  const auto source = LocalSource::Open(CacheOf("local")).value();
  ASSERT_OK_AND_ASSIGN(const auto session, source->StartTuning(request_));
  ReportSecondConfigs(*session);
  ASSERT_OK_AND_ASSIGN(const std::string text, ExportRecords(CacheOf("local")));
  PlanRequest other_class = request_;
  other_class.gpu.name = "Anvil";
  Fetch("a", request_);
  Fetch("a", other_class);

  const auto import = [&](const std::string& file) {
    return admin_.Upload<v1::ImportRecordsResponse>(v1::ImportRecordsRequest(), file);
  };
  EXPECT_ERROR(import(""), "not a file of tuning records");
  EXPECT_ERROR(import(text + "junk\n"), "between tabs");
  EXPECT_EQ(Stats().tuning_records(), 0);
  EXPECT_EQ(import(text).value().imported_records(), std::ranges::count(text, '\n') - 1);
  EXPECT_EQ(Fetch("b", other_class).origin, PlanOrigin::kServerCache);
  EXPECT_TRUE(Joined(Fetch("a", request_).file) == session->GetCandidate().value()->view());
  EXPECT_EQ(admin_.DownloadAll(v1::ExportRecordsRequest()).value(), text);
}

TEST_F(ServiceTest, ALeaseLastsWhileItsHolderLivesAndRemembersThoseWhoDied) {
  config_.tuning_lease = absl::Seconds(1);
  StartServer();
  v1::ClaimRequest claim = Text<v1::ClaimRequest>("holder: 'dead' work: 'kernel/config'");
  *claim.mutable_query() = ToWire(request_.query());
  ASSERT_TRUE(admin_.Ask<v1::ClaimResponse>(claim).value().granted());
  const auto heirs_source = Client("a");
  ASSERT_OK_AND_ASSIGN(const auto heir, heirs_source->StartTuning(request_));
  while (!heir->Claim("kernel").value().is_granted) absl::SleepFor(absl::Milliseconds(50));
  EXPECT_EQ(heir->Claim("kernel/other").value().abandoned, 0);
  EXPECT_EQ(heir->Claim("kernel/config").value().abandoned, 1);
  absl::SleepFor(2 * config_.tuning_lease);
  EXPECT_FALSE(admin_.Ask<v1::ClaimResponse>(claim).value().granted());
}

TEST_F(ServiceTest, WorkIsForTheClassAndTheMostWantedComesFirst) {
  const PlanRequest popular = RequestFor(SmallModel(1));
  for (const PlanRequest& request : {request_, popular, popular}) Fetch("a", request);
  const auto work_for = [&](const GpuInfo& gpu) {
    v1::GetWorkRequest request;
    request.set_gpu_info(EncodeGpuInfo(gpu));
    return admin_.Ask<v1::GetWorkResponse>(request).value().work();
  };
  ASSERT_EQ(work_for(request_.gpu).size(), 2);
  EXPECT_EQ(work_for(request_.gpu)[0].query().model(), popular.model.digest().Hex());
  request_.gpu.name = "Anvil";
  EXPECT_TRUE(work_for(request_.gpu).empty());
}

}  // namespace
}  // namespace kiln
