#include <sys/stat.h>

#include <fstream>
#include <thread>

#include "absl/time/clock.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/support/files.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

class LimitsTest : public ServiceTest {
 protected:
  // While the file `trap` exists, a worker runs `script` in place of its job.
  void StartWithTrap(const std::string& script) {
    ASSERT_OK(admin_.UploadFile("model", model_));
    Fetch("a", cached_);
    config_.workers.program = CacheOf("worker");
    const std::string text = absl::StrCat("#!/bin/sh\nif [ -e '", trap_.string(), "' ]; then ",
                                          script, "; fi\nexec server/kiln-server \"$@\"\n");
    ASSERT_OK(WriteFileAtomically(config_.workers.program, text));
    chmod(config_.workers.program.c_str(), S_IRWXU);
    ASSERT_OK(WriteFileAtomically(trap_, ""));
    StartServer();
  }

  void ExpectOnlyThisRequestFails(const std::string& cause) {
    EXPECT_ERROR(Client("a")->GetPlan(request_), cause);
    EXPECT_EQ(Fetch("b", cached_).origin, PlanOrigin::kServerCache);
    std::filesystem::remove(trap_);
    EXPECT_EQ(Fetch("b", RequestFor(SmallModel(2))).origin, PlanOrigin::kCompiled);
  }

  // The first worker to start after SetTrap is held for as long as the file `held_` exists.
  void StartWithOneTrap() {
    StartWithTrap(absl::StrCat("mv '", trap_.string(), "' '", held_.string(), "'; while [ -e '",
                               held_.string(), "' ]; do sleep 0.05; done"));
    std::filesystem::remove(trap_);
  }
  void SetTrap() { ASSERT_OK(WriteFileAtomically(trap_, "")); }
  void AwaitHeldWorker() {
    while (!std::filesystem::exists(held_)) absl::SleepFor(absl::Milliseconds(5));
  }

  const std::filesystem::path held_ = CacheOf("held");
  const std::filesystem::path trap_ = CacheOf("trap");
  const PlanRequest cached_ = RequestFor(SmallModel(1));
};

TEST_F(LimitsTest, ACompileThatCrashesFailsOnlyItsRequest) {
  StartWithTrap("kill -SEGV $$");
  ExpectOnlyThisRequestFails("crashed");
}

TEST_F(LimitsTest, ACompileThatRunsOnFailsOnlyItsRequest) {
  config_.workers.time = absl::Seconds(2);
  StartWithTrap("exec sleep 60");
  ExpectOnlyThisRequestFails("took longer");
}

TEST_F(LimitsTest, ACompileThatGrowsFailsOnlyItsRequest) {
  config_.workers.memory_bytes = 400 << 20;
  StartWithTrap("exec dd if=/dev/zero of=/dev/null bs=500M count=1000 3<&0");
  ExpectOnlyThisRequestFails("more memory");
}

TEST_F(LimitsTest, AFullQueueAsksForARetryWhileHitsFlow) {
  config_.workers.queue = 0;
  StartWithTrap("touch '" + CacheOf("busy").string() + "'; while [ -e '" + trap_.string() +
                "' ]; do sleep 0.05; done");
  const std::jthread first([&] { Fetch("a", request_); });
  while (!std::filesystem::exists(CacheOf("busy"))) absl::SleepFor(absl::Milliseconds(5));
  PlanRequest second = request_;
  second.gpu.name = "Anvil";
  const std::jthread patient(
      [this, second] { EXPECT_EQ(Fetch("c", second).origin, PlanOrigin::kCompiled); });
  second.call = second.call.Impatient();
  const absl::Status refusal = Client("b")->GetPlan(second).status();
  EXPECT_TRUE(absl::IsResourceExhausted(refusal) && RetryAfterOf(refusal)) << refusal;
  EXPECT_EQ(Fetch("b", cached_).origin, PlanOrigin::kServerCache);
  std::filesystem::remove(trap_);
}

TEST_F(LimitsTest, DevicesThatFillTheirCompilersLeaveAdminsTheirs) {
  config_.workers.queue = 0;
  StartWithOneTrap();
  ASSERT_OK(Publish("net", model_));
  FetchChecked("admin", request_);
  RemoteOptions device = OptionsOf("device");
  device.server.token =
      Ask<v1::CreateTokenRequest, v1::NewToken>("name: 'fleet' role: 'device'").value().token();
  PlanRequest made_up = request_;
  made_up.gpu.name = "Made up";
  SetTrap();
  const std::jthread flood(
      [&] { EXPECT_OK(RemoteSource::Open(device).value()->GetPlan(made_up)); });
  AwaitHeldWorker();

  PlanRequest urgent = RequestFor(SmallModel(2));
  urgent.call = urgent.call.Impatient();
  EXPECT_EQ(Fetch("admin", urgent).origin, PlanOrigin::kCompiled);
  std::filesystem::remove(held_);
}

TEST_F(LimitsTest, ACheckThatRunsOnHoldsUpNoOther) {
  StartWithOneTrap();
  // This starts the worker that compiles.
  Fetch("a", request_);
  SetTrap();
  ASSERT_OK(Publish("slow", model_));
  AwaitHeldWorker();
  ASSERT_OK(Publish("quick", SmallModel(2)));
  EXPECT_FALSE(FetchChecked("a", RequestFor(SmallModel(2))).self_check.empty());
  EXPECT_TRUE(Fetch("a", request_).is_check_pending);
  std::filesystem::remove(held_);
}

TEST_F(LimitsTest, ACallerAboveTheRateIsToldToWaitAndAClientDoes) {
  config_.rpc.rate = 2;
  StartServer();
  absl::Status status;
  while (status.ok())
    status = admin_.Ask(v1::ListKeysRequest(), CallOptions().Impatient()).status();
  EXPECT_TRUE(RetryAfterOf(status)) << status;
  EXPECT_OK(admin_.Ask(v1::ListKeysRequest()));
}

TEST_F(LimitsTest, AStalledDownloadIsEndedAndGivesUpItsPlace) {
  const std::string model = SmallModel(0, 1024);
  ASSERT_OK(admin_.UploadFile("model", model));
  config_.rpc.downloads = 1;
  config_.rpc.stall = absl::Seconds(1);
  StartServer();
  const auto read = Text<v1::ReadFileRequest>("file: '" + Digest::Of(model).Hex() + "'");
  const Connection other = Connection::Open({config_.listen}).value();
  bool has_stalled = false;
  const absl::Status status = admin_.Download(read, {}, [&](std::string_view) {
    if (std::exchange(has_stalled, true)) return absl::OkStatus();
    EXPECT_TRUE(RetryAfterOf(other.DownloadAll(read, CallOptions().Impatient()).status()));
    return other.DownloadAll(read).status();
  });
  EXPECT_TRUE(absl::IsUnavailable(status)) << status;
}

TEST_F(LimitsTest, RangesMustLieWithinTheFile) {
  const FetchedPlan plan = Fetch("a", request_);
  const auto read = [&](const std::string& ranges) {
    return admin_.DownloadAll(
        Text<v1::ReadFileRequest>("file: '" + plan.digest.Hex() + "' " + ranges));
  };
  EXPECT_EQ(read("ranges { offset: 1 size: 2 } ranges { offset: 9 size: 1 }").value(),
            Joined(plan.file).substr(1, 2) + Joined(plan.file)[9]);
  EXPECT_ERROR(read("ranges { offset: 1 size: 18446744073709551615 }"), "within the file");
  EXPECT_ERROR(read("ranges { size: 2 } ranges { size: 2 }"), "ascend");
}

}  // namespace
}  // namespace kiln
