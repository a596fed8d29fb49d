// Reports and automatic rollouts, with one real client among devices that only report.
#include "absl/time/clock.h"
#include "kiln/client.hpp"
#include "server/catalog/reports.h"
#include "server/rpc/http_listener.h"
#include "tests/service/fleet_fixture.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class RolloutsTest : public FleetTest {
 protected:
  static constexpr int kDevices = 20;

  RolloutsTest() { config_.watch_interval = absl::Milliseconds(20); }

  GpuInfo Gpu(const std::string& driver) const {
    GpuInfo gpu = RequestFor(model_).gpu;
    gpu.driver = {driver};
    return gpu;
  }
  std::string DriverField(const std::string& driver) const {
    return "name: 'net' driver: '" + DriverDigest(Gpu(driver)).Hex() + "' ";
  }

  absl::Status Tell(const std::string& device, const std::string& driver, const std::string& text) {
    auto report = Text<v1::DeviceReport>("name: 'net' " + text);
    report.set_device_id(device);
    report.set_gpu_info(EncodeGpuInfo(Gpu(driver)));
    return admin_.Ask(report).status();
  }
  // The server ignores what those say that were not offered a rollout's version.
  void TellAll(const std::string& driver, const std::string& text) {
    for (int i = 0; i < kDevices; ++i)
      ASSERT_OK(Tell(absl::StrCat(driver, "-", i), driver, "loads: 1 " + text));
  }

  v1::ReportSums Sums(uint32_t version, const std::string& driver = "1.0") {
    return Ask<v1::ShowReportsRequest, v1::ReportSums>(
               absl::StrCat(DriverField(driver), "version: ", version))
        .value();
  }
  v1::RolloutDetails Details() {
    return Ask<v1::ShowRolloutRequest, v1::RolloutDetails>("name: 'net'").value();
  }
  static void WaitUntil(absl::FunctionRef<bool()> holds) {
    for (const absl::Time end = absl::Now() + absl::Minutes(2); !holds();) {
      ASSERT_LT(absl::Now(), end);
      absl::SleepFor(absl::Milliseconds(10));
    }
  }

  // Version 2 is good for the driver 2.0, and fails on 1.0, which is the board's.
  void RollOutWithOneBadDriver() {
    Release(0);
    for (const char* driver : {"1.0", "2.0"}) TellAll(driver, "version: 1 latency_us: 100");
    Release(1, "change { percent: 0 automatic { stage_seconds: 0 } }");
    TellAll("1.0", "version: 2 is_not_running: true failures { reason: 'wrong' }");
    TellAll("2.0", "version: 2 latency_us: 100");
    WaitUntil([&] { return Details().rollout().version() == 2; });
  }

  uint32_t VersionOn(const std::string& driver) {
    request_.gpu = Gpu(driver);
    return BootAndLoad().version;
  }
};

TEST_F(RolloutsTest, ANewDeviceThatCannotLoadAtAllSaysWhy) {
  Release(0);
  is_wrong_ = [](const Plan&) { return true; };
  Boot({.sends_reports = true});
  ASSERT_FALSE(TryLoad().ok());
  const auto devices = Ask<v1::ListDevicesRequest, v1::ListDevicesResponse>("").value();
  ASSERT_EQ(devices.versions_size(), 1);
  EXPECT_EQ(devices.versions(0).with_failures(), 1);
  EXPECT_EQ(devices.versions(0).devices(), 0);
  const v1::ReportSums sums = Sums(1);
  EXPECT_EQ(sums.failed_loads(), 1);
  EXPECT_EQ(sums.failed_checks(), 1);
  EXPECT_EQ(sums.causes(0).cause(), "output 0 is wrong");
}

TEST_F(RolloutsTest, AFailureCountsAgainstItsOwnVersion) {
  Release(0);
  BootAndLoad();
  Release(1);
  BootAndLoad();
  is_wrong_ = [](const Plan&) { return true; };
  Boot({.sends_reports = true});
  EXPECT_EQ(Load().version, 1);
  EXPECT_THAT((std::array{Sums(1).runs(), Sums(1).failing(), Sums(2).runs(), Sums(2).failing()}),
              ElementsAre(1, 0, 0, 1));
}

TEST_F(RolloutsTest, ANextVersionThatTheServerRefusesIsAFailedLoad) {
  Release(0);
  request_.gpu.name = "Anvil";
  BootAndLoad();
  Release(1);
  ReplaceBlob(SmallModel(1), "junk");
  Boot({.sends_reports = true});
  EXPECT_EQ(Load().version, 1);
  const v1::Grid grid = Ask<v1::ShowGridRequest, v1::Grid>("").value();
  EXPECT_THAT((std::array{grid.cells(0).version(), grid.cells(0).failing()}), ElementsAre(2, 1));
}

TEST_F(RolloutsTest, TheLibraryTimesRunsAndAModelOutlivesItsClient) {
  Release(0);
  const std::string folder = CacheOf("board");
  const kiln_client_options options = {
      .server = config_.listen.c_str(), .cache_dir = folder.c_str(), .sends_reports = 1};
  const sdk::Device device({.backend = KILN_BACKEND_CL});
  auto client = std::make_optional<sdk::Client>(options);
  sdk::Model model = client->Load("net", {.device = &device});
  std::vector<float> input(9 * 9 * 8), output(input.size());
  model.BindInput(0, sdk::CpuMemory(input));
  model.BindOutput(0, sdk::CpuMemory(output));
  for (int run = 0; run < 3; ++run) model.Run();
  client->Report("net", 0);
  WaitUntil([&] {
    const v1::Grid grid = Ask<v1::ShowGridRequest, v1::Grid>("").value();
    return std::ranges::any_of(grid.cells(), &v1::GridCell::latency_us);
  });
  client.reset();
  EXPECT_NO_THROW(model.Run());
}

TEST_F(RolloutsTest, ACrashIsReportedAtTheNextStart) {
  Release(0);
  dies_ = true;
  EXPECT_ANY_THROW(BootAndLoad());
  dies_ = false;
  Boot({.sends_reports = true});
  Load();
  EXPECT_EQ(Sums(1).crashes(), 1);
}

TEST_F(RolloutsTest, NothingIsReportedUnlessTheAppAsks) {
  Release(0);
  BootAndLoad();
  EXPECT_EQ(Sums(1).devices(), 0);
  ASSERT_OK(loader_->Report(net_, 500));
  ASSERT_OK(loader_->refresher().Await(absl::InfiniteDuration()));
  EXPECT_NEAR(Sums(1).latency_us(), 500, 45);
}

TEST_F(RolloutsTest, WhatHappensOfflineIsReportedByALaterProcess) {
  Release(0);
  BootAndLoad();
  StopServer();
  Boot({.sends_reports = true});
  Load();
  RunTimes& times = *loader_->StatusOf(net_).value().times;
  times.AddRun(3e6);
  for (int run = 0; run < 100; ++run) times.AddRun(run < 95 ? 1000 : 8000);
  loader_.reset();
  StartServer();
  Boot({.sends_reports = true});
  Load();
  const v1::ReportSums sums = Sums(1);
  EXPECT_EQ(sums.loads(), 2);
  EXPECT_GT(sums.first_result_us(), 2.7e6);
  EXPECT_NEAR(sums.latency_us(), 1000, 90);
  EXPECT_NEAR(sums.latency_p99_us(), 8000, 720);
}

TEST_F(RolloutsTest, ADeviceThatStartsOverAndOverSendsTwelveBatches) {
  Release(0);
  for (int start = 0; start < 20; ++start) {
    Boot({.sends_reports = true});
    Load();
  }
  EXPECT_EQ(Sums(1).loads(), 12);
}

TEST_F(RolloutsTest, TalliesFollowTheirDevicesAndGiveEachOneWeight) {
  Release(0);
  Release(1);
  for (int again = 0; again < 2; ++again)
    ASSERT_OK(
        Tell("a", "1.0", "version: 1 loads: 3 latencies { first_bucket: 80 counts: 4000000 }"));
  for (const char* device : {"b", "c"})
    ASSERT_OK(Tell(device, "1.0", "version: 1 latency_us: 100"));
  EXPECT_EQ(Sums(1).loads(), 3);
  EXPECT_NEAR(Sums(1).latency_us(), 100, 9);
  ASSERT_OK(Tell("b", "1.0", "version: 2"));
  ASSERT_OK(Tell("c", "2.0", "version: 1"));
  ASSERT_OK(Tell("d", "1.0", "version: 7"));
  EXPECT_THAT((std::array{Sums(1).devices(), Sums(1).runs(), Sums(2).runs(), Sums(1, "2.0").runs(),
                          Sums(7).devices()}),
              ElementsAre(2, 1, 1, 1, 0));
  EXPECT_ERROR(Tell("a", "1.0", "latencies { first_bucket: 4294967295 counts: 1 }"), "224");
  EXPECT_ERROR(Tell("a", "1.0", "first_result_us: nan"), "no time");

  ASSERT_OK(Database(Catalog()).Change([](Sql& sql) {
    ForgetReportsBefore(sql, absl::Now());
    EXPECT_EQ(sql.Number("SELECT count(*) FROM tallies"), 0);
  }));
}

TEST_F(RolloutsTest, ADeviceCountsOnceThoughAnEarlierReplicaTakesSomeOfItsReports) {
  Release(0);
  for (const char* device : {"a", "b"})
    ASSERT_OK(Tell(device, "1.0", "version: 1 latency_us: 100"));
  ASSERT_EQ(Sums(1).devices(), 2);
  const auto fail_at_earlier_replica = [&](const std::string& device, int64_t later_us) {
    EXPECT_OK(Database(Catalog()).Change([&](Sql& sql) {
      sql.Run(
          "INSERT INTO device_reports SELECT $1, name, device_class, driver, version, plan, "
          "latency_us, 'wrong', reported + $2 FROM device_histories WHERE device_id = 'b'",
          device, later_us);
    }));
  };
  StopServer();
  fail_at_earlier_replica("a", 1);
  fail_at_earlier_replica("b", -1);
  StartServer();
  EXPECT_EQ(Sums(1).devices(), 2);
  EXPECT_EQ(Sums(1).failing(), 1);

  fail_at_earlier_replica("c", 0);
  WaitUntil([&] { return Sums(1).devices() == 3; });
  EXPECT_EQ(Sums(1).failing(), 2);
  EXPECT_NEAR(Sums(1).latency_us(), 100, 9);
}

TEST_F(RolloutsTest, AHeldDriverStaysBehindUntilItIsReleased) {
  RollOutWithOneBadDriver();
  EXPECT_EQ(Details().drivers(0).stays_on(), 1);
  // This device is new, so it asks before it knows its driver.
  EXPECT_EQ(VersionOn("1.0"), 1);
  EXPECT_ERROR(Ask<v1::RemoveNameRequest>("name: 'net@1'"), "for all drivers or some");
  VersionOn("2.0");
  EXPECT_EQ(VersionOn("2.0"), 2);
  EXPECT_EQ(VersionOn("1.0"), 1);
  ASSERT_OK(Ask<v1::AdvanceRequest>(DriverField("1.0")));
  VersionOn("1.0");
  EXPECT_EQ(VersionOn("1.0"), 2);

  const v1::AuditLog log = Ask<v1::ReadAuditLogRequest, v1::AuditLog>("").value();
  const auto held = std::ranges::find(log.entries(), "HoldDriver", &v1::AuditEntry::action);
  ASSERT_NE(held, log.entries().end());
  EXPECT_THAT(held->request(), testing::ContainsRegex("new_failing: [4-8] .*fails on"));
}

TEST_F(RolloutsTest, AHeldDriverIsJudgedAgainstItsOwnVersionInTheNextRollout) {
  RollOutWithOneBadDriver();
  Release(2, "change { percent: 0 automatic { stage_seconds: 0 } }");
  TellAll("1.0", "version: 3 latency_us: 300");
  TellAll("2.0", "version: 3 latency_us: 100");
  WaitUntil([&] { return Details().rollout().version() == 3; });
  EXPECT_EQ(Details().drivers(0).evidence().finding(), "3.00 times as slow");
  EXPECT_EQ(VersionOn("1.0"), 1);
  ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net'"));
  EXPECT_EQ(VersionOn("1.0"), 1);
  ASSERT_OK(Ask<v1::MoveTagRequest>("name: 'net' version: 3"));
  EXPECT_EQ(Details().drivers_size(), 0);
}

TEST_F(RolloutsTest, ARollbackKeepsADriverFromTheVersionThatFailedOnIt) {
  RollOutWithOneBadDriver();
  Release(2, "change { percent: 0 automatic { stage_seconds: 0 } }");
  for (const char* driver : {"1.0", "2.0"}) TellAll(driver, "version: 3 latency_us: 100");
  WaitUntil([&] { return Details().rollout().version() == 3; });
  EXPECT_EQ(Details().drivers_size(), 0);
  ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net'"));
  EXPECT_EQ(Details().rollout().version(), 2);
  EXPECT_EQ(VersionOn("1.0"), 1);

  ASSERT_OK(Ask<v1::AdvanceRequest>(DriverField("1.0")));
  Release(3);
  ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net'"));
  EXPECT_EQ(Details().drivers_size(), 0);
}

TEST_F(RolloutsTest, AHoldOutlastsAChangeToAPercentage) {
  Release(0);
  TellAll("1.0", "version: 1");
  Release(1, "change { percent: 0 automatic {} }");
  TellAll("1.0", "version: 2 failures {}");
  WaitUntil([&] { return Details().rollout().state() == "stopped"; });
  ASSERT_OK(Ask<v1::MoveTagRequest>("name: 'net' version: 2 change { percent: 99 }"));
  EXPECT_EQ(Details().rollout().held(), 1);
  EXPECT_EQ(VersionOn("1.0"), 1);
  ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net'"));
  EXPECT_EQ(Details().drivers_size(), 0);
}

TEST_F(RolloutsTest, DevicesThatFallSilentInAStageStillCountAfterAWeek) {
  Release(0);
  TellAll("1.0", "version: 1");
  Release(1, "change { percent: 0 automatic {} }");
  WaitUntil([&] { return Details().rollout().waiting() == 1; });
  StopServer();
  ASSERT_OK(Database(Catalog()).Change([](Sql& sql) {
    const int64_t shift = absl::ToInt64Microseconds(absl::Hours(8 * 24));
    sql.Run("UPDATE device_histories SET reported = reported - $1", shift);
    sql.Run("UPDATE tag_drivers SET changed = changed - $1", shift);
  }));
  StartServer();
  ASSERT_OK(Tell("new", "1.0", "version: 1 loads: 1"));
  WaitUntil([&] { return Details().drivers(0).devices() != kDevices; });
  EXPECT_EQ(Details().drivers(0).devices(), kDevices + 1);
  EXPECT_EQ(Details().drivers(0).state(), "waiting");
}

TEST_F(RolloutsTest, ADriverThatItsDevicesHaveLeftIsForgotten) {
  Release(0);
  Release(1, "change { percent: 0 automatic {} }");
  for (const char* driver : {"1.0", "2.0"}) {
    ASSERT_OK(Tell("a", driver, "version: 1 loads: 1"));
    WaitUntil([&] {
      const v1::RolloutDetails details = Details();
      return details.drivers_size() == 1 && details.drivers(0).driver_name() == driver;
    });
  }
}

TEST_F(RolloutsTest, AVersionThatIsBadForMostStopsShortOfTheTag) {
  Release(0);
  TellAll("1.0", "version: 1");
  Release(1, "change { percent: 0 automatic {} }");
  TellAll("1.0", "version: 2 failures {}");
  WaitUntil([&] { return Details().rollout().state() == "stopped"; });
  EXPECT_EQ(VersionOn("3.0"), 1);
}

TEST_F(RolloutsTest, AnAdminAdvancesHaltsAndResumes) {
  Release(0);
  TellAll("1.0", "version: 1");
  Release(1, "change { percent: 0 automatic { stages: 50 } }");
  WaitUntil([&] { return Details().rollout().percent() == 50; });
  ASSERT_OK(Ask<v1::HaltRequest>("name: 'net'"));
  ASSERT_OK(Ask<v1::AdvanceRequest>(DriverField("1.0")));
  EXPECT_EQ(VersionOn("1.0"), 1);
  ASSERT_OK(Ask<v1::AdvanceRequest>("name: 'net'"));
  WaitUntil([&] { return Details().rollout().version() == 2; });
  EXPECT_ERROR(Ask<v1::HaltRequest>("name: 'net'"), "no rollout");

  Release(2, "change { percent: 5 }");
  ASSERT_OK(Ask<v1::AdvanceRequest>("name: 'net'"));
  EXPECT_EQ(Details().rollout().percent(), 20);
  ASSERT_OK(Ask<v1::HaltRequest>("name: 'net'"));
  EXPECT_EQ(Details().rollout().percent(), 0);
  for (const char* rules :
       {"stages: 20 stages: 3", "stages: 100", "liars: nan", "min_devices: 1"}) {
    const auto moved = Ask<v1::MoveTagRequest>(
        absl::StrCat("name: 'net' version: 3 change { percent: 0 automatic { ", rules, " } }"));
    EXPECT_TRUE(absl::IsInvalidArgument(moved.status())) << rules;
  }
}

TEST_F(RolloutsTest, ARollbackGoesAsFarAsItIsToldOrNowhere) {
  for (uint32_t seed = 0; seed < 4; ++seed) ASSERT_OK(Publish("net", SmallModel(seed)));
  EXPECT_THAT(Details().earlier_versions(), ElementsAre(3, 2, 1));
  EXPECT_ERROR(Ask<v1::RollBackRequest>("name: 'net' steps: 4"), "after 3 of the steps");
  EXPECT_ERROR(Ask<v1::RollBackRequest>("name: 'net' to_version: 9"), "no rollback leads");
  ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net' steps: 2"));
  EXPECT_EQ(Details().rollout().version(), 2);
  ASSERT_OK(Ask<v1::RollBackRequest>("name: 'net' to_version: 1"));
  EXPECT_THAT(Client("board")->releases().Resolve(net_, {}).value().mapping.withdrawn(),
              ElementsAre(4, 3, 2));
}

TEST_F(RolloutsTest, TheWebhookGetsEachDecisionThoughItFailsAtFirst) {
  std::mutex mutex;
  int calls = 0;
  std::string taken;
  const auto receive = [&](const HttpRequest& request) {
    const std::lock_guard lock(mutex);
    if (++calls > 2) taken += request.body;
    return HttpResponse::Of(calls > 2 ? 200 : 503, "text/plain", "");
  };
  ASSERT_OK_AND_ASSIGN(const auto receiver, HttpListener::Start({"127.0.0.1", 0}, {}, receive));
  config_.webhook = "http://" + receiver->address().ToString() + "/hook";
  StartServer();
  RollOutWithOneBadDriver();
  WaitUntil([&] {
    const std::lock_guard lock(mutex);
    return taken.find("FinishRollout") != std::string::npos;
  });
  StopServer();
  for (const char* part : {"AdvanceDriver", "PassDriver", "HoldDriver", R"("old_devices":20)"})
    EXPECT_THAT(taken, HasSubstr(part));
  config_.webhook = "file:///hook";
  EXPECT_ERROR(Server::Start(config_), "https://");
}

TEST_F(RolloutsTest, AnExportCarriesHoldsAndTallies) {
  RollOutWithOneBadDriver();
  v1::Snapshot snapshot;
  ASSERT_TRUE(snapshot.ParseFromString(admin_.DownloadAll(v1::ExportCatalogRequest()).value()));
  UseNewStorage();
  StartServer();
  for (const uint32_t seed : {0, 1}) ASSERT_OK(admin_.UploadFile("model", SmallModel(seed)));
  ASSERT_OK(admin_.Upload(v1::ImportCatalogRequest(), snapshot.catalog()));
  EXPECT_EQ(Details().rollout().held(), 1);
  EXPECT_EQ(Sums(2).failing(), kDevices);
}

}  // namespace
}  // namespace kiln
