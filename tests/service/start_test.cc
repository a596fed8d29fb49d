// What an app starts with: after a rollback, after a change of the server's keys, and after another
// app has filled the cache that they share.
#include "absl/strings/str_split.h"
#include "plan_format/protocol/signing.h"
#include "tests/service/fleet_fixture.h"
#include "tests/service/proxy.h"

namespace kiln {
namespace {

class StartTest : public FleetTest {
 protected:
  void RunSecondVersion() {
    Release(0);
    BootAndLoad();
    Release(1);
    Load();
    ASSERT_EQ(BootAndLoad().version, 2);
  }
  void RollBack() { ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net'")); }

  std::vector<std::string> Keys() {
    const v1::Keys list = Ask<v1::ListKeysRequest, v1::Keys>("").value();
    std::vector<std::string> keys;
    for (const v1::Key& key : list.keys()) keys.push_back(key.key());
    return keys;
  }
  void AddKey() { ASSERT_OK(Ask<v1::AddKeyRequest>("")); }
  void RetireFirstKey() { ASSERT_OK(Ask<v1::RetireKeyRequest>("key: '" + Keys()[0] + "'")); }

  void BootHoldingBack(const std::vector<std::string>& pinned_keys) {
    RemoteOptions options = OptionsOf("board");
    options.cache.pinned_keys = pinned_keys;
    loader_ = std::make_unique<PlanLoader>(RemoteSource::Open(options).value(),
                                           LoaderOptions{.switches_manually = true});
  }
};

TEST_F(StartTest, TheStartAfterARollbackRunsTheVersionBefore) {
  RunSecondVersion();
  RollBack();
  EXPECT_EQ(BootAndLoad().version, 1);
}

TEST_F(StartTest, NotEvenAnAppThatSwitchesManuallyStartsWithAWithdrawnVersion) {
  RunSecondVersion();
  RollBack();
  Release(2);
  Boot({.switches_manually = true});
  EXPECT_EQ(Load().version, 3);
}

TEST_F(StartTest, AVersionThatItsTagWasMovedDownFromStaysWithdrawn) {
  RunSecondVersion();
  ASSERT_OK(Ask<v1::MoveTagRequest>("name: 'net' version: 1"));
  Release(2);
  EXPECT_EQ(BootAndLoad().version, 3);
}

TEST_F(StartTest, AWithdrawnVersionIsNoFallbackWhileTheServerAnswers) {
  RunSecondVersion();
  RollBack();
  request_.gpu.driver = {"2.0"};
  const std::string first_check = FetchChecked("elsewhere", RequestFor(model_)).self_check;
  is_wrong_ = [&](const Plan&) { return checks_run_.back() == first_check; };
  Boot();
  EXPECT_ERROR(TryLoad(), "output 0 is wrong");
}

TEST_F(StartTest, ADeviceThatHasHeardOfARollbackRemembersItOffline) {
  RunSecondVersion();
  RollBack();
  Load();
  StopServer();
  Boot({.switches_manually = true});
  EXPECT_EQ(Load().version, 1);
}

TEST_F(StartTest, NorDoesALoadOfTheLatestForgetItInAnOutage) {
  RunSecondVersion();
  RollBack();
  ASSERT_OK(Client("board")->releases().Resolve(net_, {}));
  StopServer();
  Boot();
  EXPECT_EQ(Load("net", Freshness::kLatest).version, 1);
}

TEST_F(StartTest, AServerThatHangsDoesNotStopAStart) {
  Release(0);
  Proxy proxy(config_.listen);
  request_.model = *ModelRef::FromName("net");
  const auto accept = [](auto, auto, auto) { return absl::OkStatus(); };
  for (const bool hangs : {false, true}) {
    proxy.stalls = hangs;
    proxy.allowance = hangs ? 0 : INT64_MAX;
    PlanLoader loader(RemoteSource::Open({{proxy.address()}, {CacheOf("board")}}).value(),
                      {.start_patience = absl::Milliseconds(100)});
    EXPECT_OK(loader.Load(request_, Freshness::kKeptFirst, accept));
  }
}

TEST_F(StartTest, AServerWithAnotherKeyIsRefusedUntilItsUserForgetsTheFirst) {
  Release(0);
  BootAndLoad();
  UseNewStorage();
  StartServer();
  ASSERT_OK(Publish("net", SmallModel(1)));
  const LoadedPlan kept = BootAndLoad();
  EXPECT_EQ(kept.query.model, Digest::Of(model_));
  ASSERT_FALSE(kept.plan.warning.ok());
  EXPECT_ERROR(kept.plan.warning, "does not sign with the key that it had");
  EXPECT_ERROR(Client("board")->GetPlan(RequestFor(SmallModel(1))), "set it up anew");

  const std::vector<std::string> advice = absl::StrSplit(kept.plan.warning.message(), "delete ");
  ASSERT_TRUE(std::filesystem::remove(advice.back()));
  EXPECT_EQ(BootAndLoad().query.model, Digest::Of(SmallModel(1)));
}

TEST_F(StartTest, ADeviceFollowsRotationsThatItSleptThroughAndForgetsRetiredKeys) {
  Release(0);
  BootAndLoad();
  const v1::Signed by_first_key = Ask<v1::ResolveNameRequest, v1::Signed>("name: 'net'").value();
  for (int rotation = 0; rotation < 2; ++rotation) {
    AddKey();
    RetireFirstKey();
  }
  ASSERT_OK(Publish("net", SmallModel(1)));
  EXPECT_EQ(Load("net", Freshness::kLatest).version, 2);
  v1::Mapping mapping;
  EXPECT_ERROR(Client("board")->cache().UnsealServed(by_first_key, mapping), "does not sign");
}

TEST_F(StartTest, ASignatureBesideTheServersEarnsNoTrust) {
  Release(0);
  BootAndLoad();
  v1::Signed genuine = Ask<v1::ResolveNameRequest, v1::Signed>("name: 'net'").value();
  v1::Mapping mapping;
  ASSERT_OK(OpenSigned(genuine, {}, mapping));
  const SigningKey stranger = SigningKey::FromSecret(RandomHex(32)).value();
  v1::Signed foreign = Sign(mapping, {{stranger}});
  v1::Succession succession;
  succession.add_keys(stranger.public_key());
  *foreign.add_successions() = Sign(succession, {{stranger}});
  *genuine.add_signatures() = foreign.signatures(0);
  EXPECT_OK(Client("board")->cache().UnsealServed(genuine, mapping));
  EXPECT_ERROR(Client("board")->cache().UnsealServed(foreign, mapping), "does not sign");
}

TEST_F(StartTest, AVersionThatIsHeldBackOutlastsItsKey) {
  Release(0);
  for (const auto& pins : {std::vector<std::string>(), Keys()}) {
    BootHoldingBack(pins);
    Load();
  }
  Release(1);
  AddKey();
  RetireFirstKey();
  const std::vector<std::string> new_keys = Keys();
  for (const bool is_online : {true, false}) {
    if (!is_online) StopServer();
    for (const auto& pins : {std::vector<std::string>(), new_keys}) {
      BootHoldingBack(pins);
      EXPECT_EQ(Load().version, 1) << pins.size() << " pins, online: " << is_online;
    }
  }
}

TEST_F(StartTest, AnotherAppEvictsNeitherARunningPlanNorItsFallbacks) {
  RunSecondVersion();
  const std::vector<std::filesystem::path> needed = KeptFiles("board");
  const auto count_kept = [&] {
    return std::ranges::count_if(needed, [](const auto& file) { return exists(file); });
  };
  const auto fill_cache = [&](uint32_t seed) {
    const auto other_app = RemoteSource::Open({{config_.listen}, {CacheOf("board"), 1}}).value();
    ASSERT_OK(other_app->GetPlan(RequestFor(SmallModel(seed))));
  };
  ASSERT_GE(needed.size(), 6) << "two versions, each with two plans and a check";
  fill_cache(5);
  EXPECT_EQ(count_kept(), needed.size());
  loader_.reset();
  fill_cache(6);
  EXPECT_EQ(count_kept(), 0);
}

}  // namespace
}  // namespace kiln
