// Releases and proofs as a device meets them. Its driver is imagined.
#include <set>

#include "plan_format/protocol/wire.h"
#include "tests/service/fleet_fixture.h"

namespace kiln {
namespace {

TEST_F(FleetTest, ACheckRunsOncePerPlanAndDriver) {
  Release(0);
  BootAndLoad();
  BootAndLoad();
  EXPECT_EQ(checks_, 1);
  StopServer();
  request_.gpu.driver = {"2.0"};
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kOffered);
  EXPECT_EQ(checks_, 2);
}

TEST_F(FleetTest, ANewDriverThatFailsTheCheckOrChangesTheClassRunsWithoutAServer) {
  Release(0);
  BootAndLoad();
  StopServer();
  request_.gpu.driver = {"2.0"};
  is_wrong_ = IsTuned;
  const LoadedPlan loaded = BootAndLoad();
  EXPECT_EQ(loaded.choice, PlanChoice::kConservative);
  EXPECT_ERROR(loaded.plan.warning, "output 0 is wrong");
  request_.gpu.name = "Rocket (renamed)";
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kConservative);

  request_.gpu.driver = {"3.0"};
  is_wrong_ = [](const Plan&) { return true; };
  for (int boot = 0; boot < 2; ++boot) {
    Boot();
    EXPECT_ERROR(TryLoad(), "is proven on this device; its fallback: output 0 is wrong");
  }
}

TEST_F(FleetTest, APlanThatKilledTheProcessIsSetAsideAndLaterTriedAgain) {
  Release(0);
  dies_ = true;
  EXPECT_ANY_THROW(BootAndLoad());
  dies_ = false;
  for (int boot = 0; boot < 4; ++boot) EXPECT_EQ(BootAndLoad().choice, PlanChoice::kConservative);
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kOffered);
}

TEST_F(FleetTest, AWrongSuccessorGivesWayToTheLastGoodPlan) {
  Release(0);
  const Digest good = BootAndLoad().plan.digest;
  const auto tuner = Client("tuner");
  ASSERT_OK_AND_ASSIGN(const auto session, tuner->StartTuning(RequestFor(model_)));
  const TuningTask kernel = session->Propose(2).value().back();
  ASSERT_OK(
      session->Report(kernel.key, {{{kernel.configs[0], "", 20}, {kernel.configs[1], "", 10}}}));
  ASSERT_TRUE(
      session->Confirm({good, Digest::Of(session->GetCandidate().value()->view()), true, 20, 10})
          .value());
  is_wrong_ = [](const Plan& plan) { return plan.tuned_kernels > 0; };
  const LoadedPlan loaded = Load("net", Freshness::kLatest);
  EXPECT_EQ(loaded.choice, PlanChoice::kLastGood);
  EXPECT_EQ(loaded.plan.digest, good);
}

TEST_F(FleetTest, OnlyAnEnrolledDeviceWithdrawsAPlanAndOnlyForItsDriver) {
  Release(0);
  is_wrong_ = IsTuned;
  Boot({.sends_reports = true});
  const Digest wrong = Load().failures.at(0).first;
  const auto devices = Ask<v1::ListDevicesRequest, v1::ListDevicesResponse>("").value();
  EXPECT_EQ(devices.versions(0).with_failures(), 1);
  EXPECT_EQ(Fetch("other", request_).digest, wrong);

  v1::ReportProofRequest proof =
      Text<v1::ReportProofRequest>("failure: 'wrong' plan: '" + wrong.Hex() + "'");
  *proof.mutable_query() = ToWire(RequestFor(model_).query());
  ASSERT_OK(admin_.Ask(proof));
  EXPECT_TRUE(Fetch("other", request_).replaces_withdrawn);
  // A server restored from before the withdrawal.
  ASSERT_OK(Database(Catalog()).Change([](Sql& sql) {
    sql.Run("UPDATE verdicts SET state = 'proven'");
    sql.Run("UPDATE requests SET sequence = 1");
  }));
  StartServer();
  EXPECT_TRUE(Fetch("other", request_).replaces_withdrawn);
  request_.gpu.driver = {"2.0"};
  EXPECT_EQ(Fetch("other", request_).digest, wrong);
}

TEST_F(FleetTest, TheClientPrefetchesAndTheAppChoosesWhenToSwitch) {
  Release(0);
  Boot({.switches_manually = true});
  EXPECT_EQ(Load().version, 1);
  Release(1);
  EXPECT_EQ(Load().version, 1);
  EXPECT_EQ(loader_->StatusOf(net_).value().ready_version, 2);
  StopServer();
  Boot({.switches_manually = true});
  EXPECT_EQ(Load().version, 1);
  EXPECT_TRUE(loader_->Switch(net_));
  EXPECT_FALSE(loader_->Switch(net_));
  EXPECT_EQ(Load().version, 2);
}

TEST_F(FleetTest, TheMembersOfAReleaseSwitchTogether) {
  ReleasePair(0);
  Boot();
  EXPECT_ERROR(TryLoad("net"), "net/a");
  EXPECT_EQ(Load("net/a").version, 1);
  ReleasePair(10);
  Load("net/a");
  EXPECT_EQ(Load("net/b").version, 1);
  StopServer();
  Boot();
  EXPECT_EQ(Load("net/b").version, 2);
  EXPECT_EQ(Load("net/a").version, 2);
}

TEST_F(FleetTest, AVersionThatDoesNotRunGivesWayToTheOneBefore) {
  Release(0);
  BootAndLoad();
  Release(1);
  BootAndLoad();
  is_wrong_ = [](const Plan&) { return true; };
  const LoadedPlan loaded = BootAndLoad();
  EXPECT_EQ(loaded.version, 1);
  EXPECT_ERROR(loaded.plan.warning, "using version 1 in place of 2");
  EXPECT_OK(BootAndLoad().plan.warning);
  EXPECT_EQ(loader_->StatusOf(net_).value().ready_version, 0);
}

TEST_F(FleetTest, AKeptVersionThatNoLongerLoadsGivesWayToTheServed) {
  Release(0);
  BootAndLoad();
  Release(1);
  ASSERT_OK(Ask<v1::RemoveNameRequest>("name: 'net@1'"));
  std::ranges::for_each(KeptFiles("board"), FlipLastByte);
  EXPECT_EQ(BootAndLoad().version, 2);
}

TEST_F(FleetTest, AMemberThatFailsTakesTheOthersBackWithIt) {
  ReleasePair(0);
  Boot();
  Load("net/a");
  Load("net/b");
  ReleasePair(10);
  Load("net/b");
  Boot();
  EXPECT_EQ(Load("net/a").version, 2);
  is_wrong_ = [](const Plan&) { return true; };
  EXPECT_ERROR(TryLoad("net/b"), "load every member of net again");
  EXPECT_EQ(Load("net/a").version, 1);
  EXPECT_EQ(Load("net/b").version, 1);
}

TEST_F(FleetTest, AVersionThatIsHeldBackHearsOfAWithdrawal) {
  Release(0);
  Boot({.switches_manually = true});
  v1::ReportProofRequest proof = Text<v1::ReportProofRequest>("failure: '\\xff'");
  proof.set_plan(Load().plan.digest.Hex());
  *proof.mutable_query() = ToWire(RequestFor(model_).query());
  Release(1);
  ASSERT_OK(admin_.Ask(proof));
  Load();
  EXPECT_EQ(Load().version, 1);
  EXPECT_EQ(Load().choice, PlanChoice::kConservative);
}

TEST_F(FleetTest, ADamagedSelfCheckStopsNoDeviceAndIsComputedAgain) {
  Release(0);
  const std::string check = FetchChecked("first", request_).self_check;
  ReplaceBlob(check, "junk");
  StartServer();
  EXPECT_EQ(BootAndLoad().choice, PlanChoice::kOffered);
  EXPECT_TRUE(FetchChecked("second", RequestFor(model_)).self_check == check);
}

TEST_F(FleetTest, ARolloutIsStickyAndARollbackEndsIt) {
  Release(0);
  Release(1, "change { percent: 20 }");
  const auto upgraded = [&] {
    std::set<int> devices;
    for (int device = 0; device < 200; ++device) {
      const auto source =
          RemoteSource::Open({{config_.listen}, {}, std::to_string(device)}).value();
      if (source->releases().Resolve(net_, {}).value().version.number() == 2)
        devices.insert(device);
    }
    return devices;
  };
  const std::set<int> first = upgraded();
  EXPECT_NEAR(first.size(), 40, 20);
  ASSERT_OK(Ask<v1::MoveTagRequest>("name: 'net' version: 2 change { percent: 60 }"));
  const std::set<int> second = upgraded();
  EXPECT_NEAR(second.size(), 120, 25);
  EXPECT_TRUE(std::ranges::includes(second, first));
  ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net'"));
  EXPECT_TRUE(upgraded().empty());
  EXPECT_ERROR(Ask<v1::RollBackRequest>("name: 'net'"), "no earlier version");
}

TEST_F(FleetTest, ARollbackUndoesAPrefetchAndAStaleServerDoesNotReviveIt) {
  Release(0);
  BootAndLoad();
  Release(1);
  Load();
  ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net'"));
  Load();
  EXPECT_EQ(BootAndLoad().version, 1);
  ASSERT_OK(Database(Catalog()).Change(
      [](Sql& sql) { sql.Run("UPDATE tags SET version = 2, sequence = sequence - 1"); }));
  StartServer();
  EXPECT_EQ(Load("net", Freshness::kLatest).version, 1);
}

TEST_F(FleetTest, VersionsAreImmutableAndANewSignatureNeedsTheFlag) {
  Release(0);
  EXPECT_ERROR(Publish("net", SmallModel(0, 12)), "--allow-signature-change");
  EXPECT_EQ(Publish("net", SmallModel(0, 12), "change { allow_signature_change: true }")
                .value()
                .version(),
            2);
  EXPECT_EQ(Publish("net:old", model_).value().version(), 1);
  EXPECT_ERROR(Ask<v1::RemoveNameRequest>("name: 'net@1'"), "net:old");
  Boot();
  EXPECT_EQ(Load("net@1").version, 1);
}

}  // namespace
}  // namespace kiln
