// A device that leaves its back end open, and one whose library has learnt of its features.
#include <set>

#include "client/tuner/agent.h"
#include "plan_format/protocol/wire.h"
#include "tests/service/fleet_fixture.h"

namespace kiln {
namespace {

class BackendsTest : public FleetTest {
 protected:
  GpuInfo DeviceOf(Backend backend) const {
    GpuInfo gpu = RequestFor(model_).gpu;
    gpu.backend = backend;
    return gpu;
  }

  absl::Status Rank(const std::string& backends) {
    auto report = Text<v1::ReportRankingRequest>("ranking { backends: [" + backends + "] }");
    *report.mutable_query() = ToWire(RequestFor(model_).query());
    return admin_.Ask(report).status();
  }

  // The app starts, and loads without naming a device.
  LoadedPlan Start() {
    Boot();
    opened_.clear();
    const auto open = [&](std::optional<Backend> wanted) -> absl::StatusOr<GpuInfo> {
      const Backend backend = wanted.value_or(Backend::kOpenCl);
      opened_ += Name(backend) + " ";
      if (missing_.contains(backend)) return absl::NotFoundError("no GPU driver was found");
      return DeviceOf(current_ = backend);
    };
    const auto load = [&](const PlanFile& file, std::string_view check, std::string_view) {
      const Plan plan = file.Decode().value();
      EXPECT_EQ(plan.target.backend, current_);
      return !check.empty() && is_wrong_(plan) ? absl::DataLossError("output 0 is wrong")
                                               : absl::OkStatus();
    };
    const auto build = [&](std::string_view head) {
      built_ahead_.push_back(DecodePlanHead(head).value().target.backend);
      return absl::OkStatus();
    };
    const LoadedPlan loaded =
        loader_->Load({*ModelRef::FromName("net")}, Freshness::kKeptFirst, load, {open, build})
            .value();
    loader_->refresher().Await(absl::InfiniteDuration()).IgnoreError();
    return loaded;
  }

  std::string opened_;
  Backend current_ = Backend::kOpenCl;
  std::set<Backend> missing_;
  std::vector<Backend> built_ahead_;
};

TEST_F(BackendsTest, ANewDeviceTakesTheFastestAndThenStartsNoOtherDriver) {
  Release(0);
  ASSERT_OK(Rank("'vk', 'cl', 'gl'"));
  EXPECT_EQ(Start().query.gpu.backend, Backend::kVulkan);
  EXPECT_THAT(built_ahead_, testing::ElementsAre(Backend::kVulkan));
  StopServer();
  EXPECT_EQ(Start().query.gpu.backend, Backend::kVulkan);
  EXPECT_EQ(opened_, "vk ");
}

TEST_F(BackendsTest, ADeviceMovesOnceItHearsOfARankingAndCanGetThePlan) {
  Release(0);
  EXPECT_EQ(Start().query.gpu.backend, Backend::kOpenCl);
  EXPECT_EQ(opened_, "cl ");
  ASSERT_OK(Rank("'vk', 'gl', 'cl'"));
  Start();
  StopServer();
  EXPECT_EQ(Start().query.gpu.backend, Backend::kOpenCl);
  StartServer();
  missing_ = {Backend::kVulkan};
  EXPECT_EQ(Start().query.gpu.backend, Backend::kOpenGl);
}

TEST_F(BackendsTest, APlanThatFailsItsProofGivesWayToTheNextBackEnd) {
  Release(0);
  ASSERT_OK(Rank("'gl', 'cl', 'vk'"));
  is_wrong_ = [](const Plan& plan) { return plan.target.backend != Backend::kVulkan; };
  const LoadedPlan loaded = Start();
  EXPECT_EQ(loaded.query.gpu.backend, Backend::kVulkan);
  EXPECT_EQ(loaded.choice, PlanChoice::kOffered);
  EXPECT_ERROR(loaded.plan.warning, "using another back end");
}

TEST_F(BackendsTest, IfEveryOfferedPlanFailsTheUsualBackEndFallsBack) {
  Release(0);
  is_wrong_ = IsTuned;
  const LoadedPlan loaded = Start();
  EXPECT_EQ(loaded.query.gpu.backend, Backend::kOpenCl);
  EXPECT_EQ(loaded.choice, PlanChoice::kConservative);
  EXPECT_ERROR(loaded.plan.warning, "using the conservative plan");
}

TEST_F(BackendsTest, ARankingNamesKnownBackEndsOnce) {
  EXPECT_ERROR(Rank("'metal'"), "metal");
  EXPECT_ERROR(Rank("'vk', 'vk'"), "twice");
}

TEST_F(BackendsTest, AnAgentRanksItsMachinesBackEnds) {
  ASSERT_OK_AND_ASSIGN(const auto device, Device::Open({.backend = Backend::kOpenGl}));
  request_.gpu = device->info();
  ASSERT_OK(Publish("net", model_));
  FetchChecked("elsewhere", request_);
  const auto source = Client("agent");
  Agent agent(*source, *device, {.max_configs = 1}, [](const std::string&) {});
  agent.AlsoRankBackends();
  while (agent.Step().value() != Agent::Outcome::kNothingToDo) continue;
  v1::GetRankingRequest asked;
  *asked.mutable_query() = ToWire(request_.query());
  EXPECT_THAT(admin_.Ask<v1::Ranking>(asked).value().backends(),
              testing::UnorderedElementsAre("cl", "gl", "vk"));
}

TEST_F(BackendsTest, APlanKeptForNoFeaturesServesUntilTheServerHasABetterOne) {
  Release(0);
  const Digest plain = BootAndLoad().plan.digest;
  request_.gpu.features.subgroup_size = 16;
  StopServer();
  EXPECT_EQ(BootAndLoad().plan.digest, plain);
  StartServer();
  BootAndLoad();
  EXPECT_EQ(BootAndLoad().plan.file.Decode().value().target.features, request_.gpu.features);
}

TEST_F(BackendsTest, AnAgentIsGivenThePlansThatItsFeaturesCanRun) {
  for (const uint32_t size : {0, 16, 32}) {
    request_.gpu.features.subgroup_size = size;
    Fetch("elsewhere", request_);
  }
  v1::GetWorkRequest asked;
  asked.set_gpu_info(EncodeGpuInfo(request_.gpu));
  const v1::GetWorkResponse list = admin_.Ask<v1::GetWorkResponse>(asked).value();
  std::vector<uint32_t> sizes;
  for (const v1::Work& work : list.work())
    sizes.push_back(FromWire(work.query()).value().gpu.features.subgroup_size);
  EXPECT_THAT(sizes, testing::UnorderedElementsAre(0, 32));
}

}  // namespace
}  // namespace kiln
