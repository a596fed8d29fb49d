// A device loses power while it updates. Its driver is imagined, and passes every check.

#include <stdexcept>

#include "client/loading/plan_loader.h"
#include "client/net/curl_stack.h"
#include "tests/power_cuts/power_cuts.h"

namespace kiln {
namespace {

using testing::Contains;

constexpr int kLoadsPassedOver = 4;

enum class Network : bool { kDown, kUp };

class DeviceCutTest : public PowerCutTest {
 protected:
  void SetUp() override {
    PowerCutTest::SetUp();
    config_.http = "127.0.0.1:0";
    StartServer();
    request_.model = *ModelRef::FromName("net");
  }

  // The second version has the first one's weights, so its plans point into those that are kept.
  void ReleaseNext() {
    const int count = std::ssize(models_);
    const std::string model = SmallModel(count / 2, /*channels=*/32, /*pairs=*/1 + count % 2);
    ASSERT_OK(Publish("net", model, "change { allow_signature_change: true }"));
    models_.push_back(Digest::Of(model));
  }

  // The cache has room only for what is in use, so that every download evicts.
  std::shared_ptr<RemoteSource> Source(Network network) const {
    const HttpStack down = [](const HttpCall&) { return absl::UnavailableError("no network"); };
    return RemoteSource::Open({{.address = "http://" + server_->http_address(),
                                .http = network == Network::kUp ? curl_ : down},
                               {.folder = disk_ / "app/cache", .capacity = 1}})
        .value();
  }

  // The app starts, loads its model, and ends once it has fetched any news.
  absl::StatusOr<LoadedPlan> RunApp(
      Network network, const std::function<void()>& on_load = [] {}) {
    PlanLoader loader(Source(network), {});
    const auto driver = [&](const PlanFile& plan, std::string_view, std::string_view) {
      if (hangs_) throw std::runtime_error("the GPU takes the board down");
      return plan.Decode().status();
    };
    KILN_ASSIGN_OR_RETURN(LoadedPlan loaded, loader.Load(request_, Freshness::kKeptFirst, driver));
    on_load();
    EXPECT_TRUE(loaded.is_proven);
    EXPECT_EQ(loaded.query.model, models_.at(loaded.version - 1));
    EXPECT_EQ(loaded.plan.file.Hash(), loaded.plan.digest);
    const absl::Status refreshed = loader.refresher().Await(absl::InfiniteDuration()).status();
    if (network == Network::kUp) KILN_RETURN_IF_ERROR(refreshed);
    return loaded;
  }

  // The state is the version with which the device would start offline.
  void RunAndAcknowledge(uint32_t running, uint32_t ready) {
    EXPECT_EQ(RunApp(Network::kUp).value().version, running);
    Acknowledge(std::to_string(ready));
  }

  // A cut during a proof counts as the plan's crash. If both plans of a version have had one, the
  // version before it runs for some loads. This gives the load after those.
  absl::StatusOr<LoadedPlan> StartOffline() {
    KILN_ASSIGN_OR_RETURN(LoadedPlan loaded, RunApp(Network::kDown));
    if (loaded.failures.size() < 2) return loaded;
    for (int load = 1; load < kLoadsPassedOver; ++load)
      KILN_RETURN_IF_ERROR(RunApp(Network::kDown).status());
    return RunApp(Network::kDown);
  }

  // After each cut the device starts with no network, and with one it reaches the last version.
  void CutDevice(const std::string& initial, uint32_t last) {
    const std::string identity = Source(Network::kDown)->cache().DeviceId();
    CutPower([&] { RunApp(Network::kDown).IgnoreError(); },
             [&](const Cut& cut) {
               const absl::StatusOr<LoadedPlan> offline = StartOffline();
               const std::string version = offline.ok() ? std::to_string(offline->version) : "";
               EXPECT_THAT(StatesAllowedAfter(cut, initial), Contains(version)) << offline.status();
               if (cut.done > 0) {
                 EXPECT_EQ(Source(Network::kDown)->cache().DeviceId(), identity);
               }
               ASSERT_OK(RunApp(Network::kUp));
               ASSERT_OK_AND_ASSIGN(const LoadedPlan updated, RunApp(Network::kDown));
               EXPECT_EQ(updated.version, last);
             });
  }

  const HttpStack curl_ = OpenCurlStack({}).value();
  std::vector<Digest> models_;
  bool hangs_ = false;
};

TEST_F(DeviceCutTest, Updating) {
  ReleaseNext();
  BeginStory();
  Source(Network::kDown)->cache().DeviceId();
  ASSERT_OK(RunApp(Network::kUp, [&] { Acknowledge("1"); }));
  for (uint32_t next = 2; next <= 4; ++next) {
    ReleaseNext();
    RunAndAcknowledge(/*running=*/next - 1, /*ready=*/next);
    RunAndAcknowledge(/*running=*/next, /*ready=*/next);
  }
  CutDevice(/*initial=*/"", /*last=*/4);
}

TEST_F(DeviceCutTest, RollingBackAndChangingKeys) {
  for (int version = 1; version <= 2; ++version) {
    ReleaseNext();
    ASSERT_OK(RunApp(Network::kUp));
  }
  ASSERT_EQ(RunApp(Network::kUp).value().version, 2);
  Source(Network::kDown)->cache().DeviceId();
  const std::string old_key = admin_.Ask<v1::Keys>(v1::ListKeysRequest()).value().keys(0).key();

  BeginStory();
  ASSERT_OK((Ask<v1::RollBackRequest, v1::TagState>("name: 'net'")));
  RunAndAcknowledge(/*running=*/1, /*ready=*/1);
  ASSERT_OK((Ask<v1::AddKeyRequest, v1::Keys>("")));
  RunAndAcknowledge(/*running=*/1, /*ready=*/1);
  ASSERT_OK((Ask<v1::RetireKeyRequest, v1::Keys>("key: '" + old_key + "'")));
  ReleaseNext();
  RunAndAcknowledge(/*running=*/1, /*ready=*/3);
  CutDevice(/*initial=*/"2", /*last=*/3);
}

TEST_F(DeviceCutTest, APlanThatTakesTheBoardDownIsPassedOverForAWhile) {
  for (int version = 1; version <= 2; ++version) {
    ReleaseNext();
    ASSERT_OK(RunApp(Network::kUp));
  }
  const FileTree before = ReadTree(disk_);
  std::mt19937_64 random(1);
  const auto hang = [&] {
    BeginStory();
    hangs_ = true;
    EXPECT_THROW(RunApp(Network::kDown).IgnoreError(), std::runtime_error);
    hangs_ = false;
    const DiskHistory history = machine_.StopRecording();
    WriteTree(history.AfterCut(history.steps.size(), random), disk_);
  };
  for (int turn = 0; turn < 10; ++turn) {
    WriteTree(before, disk_);
    hang();
    ASSERT_EQ(RunApp(Network::kDown).value().choice, PlanChoice::kConservative);
  }

  WriteTree(before, disk_);
  hang();
  hang();
  // The second hang was the first load to pass over the offered plan.
  for (int load = 1; load < kLoadsPassedOver; ++load)
    EXPECT_EQ(RunApp(Network::kDown).value().version, 1);
  EXPECT_EQ(RunApp(Network::kDown).value().version, 2);
}

}  // namespace
}  // namespace kiln
