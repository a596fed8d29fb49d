#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "client/cli/local/local_source.h"
#include "client/remote_source.h"
#include "plan_format/support/files.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

using FaultTest = ServiceTest;

TEST_F(FaultTest, ADeviceStartsFromItsCacheWhileTheServerIsDown) {
  ASSERT_OK(admin_->Publish("net", model_));
  request_.model = *ModelRef::FromName("net");
  const std::unique_ptr<PlanSource> client = Client("a");
  ASSERT_OK_AND_ASSIGN(const auto inputs, client->DescribeInputs(request_.model));
  ASSERT_EQ(inputs.size(), 1);
  EXPECT_EQ(inputs[0].shape, Shape({1, 9, 9, 8}));
  ASSERT_OK_AND_ASSIGN(const FetchedPlan online, client->GetPlan(request_));

  StopServer();
  ASSERT_OK_AND_ASSIGN(const FetchedPlan offline, client->GetPlan(request_));
  EXPECT_EQ(offline.origin, PlanOrigin::kLocalCache);
  EXPECT_TRUE(offline.file == online.file);
  EXPECT_ERROR(offline.warning, config_.listen);
  EXPECT_EQ(Client("a")->DescribeInputs(request_.model).value(), inputs);
  EXPECT_ERROR(Client("b")->GetPlan(request_), "cannot connect to a server at " + config_.listen);

  StartServer();
  EXPECT_OK(client->GetPlan(request_).value().warning);
}

TEST_F(FaultTest, AServerThatNeverAnswersCountsAsDown) {
  const FetchedPlan online = Fetch("a", request_);
  const int silent = socket(AF_INET, SOCK_STREAM, 0);
  const absl::Cleanup closer = [silent] { close(silent); };
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(silent, reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(silent, 1), 0);
  ASSERT_EQ(getsockname(silent, reinterpret_cast<sockaddr*>(&address), &size), 0);

  const ServerOptions server{absl::StrCat("127.0.0.1:", ntohs(address.sin_port)),
                             absl::Milliseconds(100)};
  ASSERT_OK_AND_ASSIGN(const auto client, OpenRemoteSource(server, CacheOf("a")));
  ASSERT_OK_AND_ASSIGN(const FetchedPlan offline, client->GetPlan(request_));
  EXPECT_TRUE(offline.file == online.file);
  EXPECT_ERROR(offline.warning, "no answer");
}

TEST_F(FaultTest, ADamagedDeviceCacheIsNeverUsedAndIsRepairedBySegment) {
  const FetchedPlan good = Fetch("a", request_);
  FlipLastByte(FilesUnder(CacheOf("a")).at(0));
  StopServer();
  EXPECT_ERROR(Client("a")->GetPlan(request_), "cannot connect");

  StartServer();
  const FetchedPlan repaired = Fetch("a", request_);
  EXPECT_TRUE(repaired.file == good.file);
  EXPECT_EQ(repaired.downloaded_bytes, ListSegments(good.file)->back().size);
  EXPECT_EQ(Fetch("a", request_).origin, PlanOrigin::kLocalCache);
}

TEST_F(FaultTest, ACacheThatCannotBeWrittenIsOnlyAWarning) {
  ASSERT_OK(WriteFileAtomically(CacheOf("a"), "a file, not a folder"));
  EXPECT_ERROR(Fetch("a", request_).warning, "the plan was not kept");
  EXPECT_ERROR(OpenLocalSource(CacheOf("a"))->GetPlan(request_).value().warning, "was not kept");
}

TEST_F(FaultTest, ADamagedTruncatedOrLostPlanBlobIsCompiledAgain) {
  const std::string good = Fetch("a", request_).file;
  FlipLastByte(BlobOf(good));
  EXPECT_TRUE(Fetch("b", request_).file == good);
  fs::resize_file(BlobOf(good), 10);
  EXPECT_TRUE(Fetch("c", request_).file == good);
  fs::remove(BlobOf(good));
  EXPECT_TRUE(Fetch("d", request_).file == good);
  EXPECT_EQ(Stats().compiles, 4);
}

TEST_F(FaultTest, ADamagedModelBlobIsNeverCompiledAndAnUploadRepairsIt) {
  ASSERT_OK(admin_->Publish("net", model_));
  FlipLastByte(BlobOf(model_));
  PlanRequest named = request_;
  named.model = *ModelRef::FromName("net");
  EXPECT_ERROR(Client("a")->GetPlan(named), "damaged; publish it again");
  ASSERT_OK(admin_->Publish("net", model_));
  EXPECT_OK(Client("a")->GetPlan(named));
}

TEST_F(FaultTest, TheLocalSourceKeepsAndRepairsTheServersPlan) {
  const std::string served = Fetch("a", request_).file;
  const auto origin = [&] {
    const FetchedPlan plan = OpenLocalSource(CacheOf("b"))->GetPlan(request_).value();
    EXPECT_TRUE(plan.file == served);
    return plan.origin;
  };
  EXPECT_EQ(origin(), PlanOrigin::kCompiled);
  EXPECT_EQ(origin(), PlanOrigin::kLocalCache);
  FlipLastByte(FilesUnder(CacheOf("b")).at(0));
  EXPECT_EQ(origin(), PlanOrigin::kCompiled);
}

TEST_F(FaultTest, TwoServersShareNeitherAFolderNorAPort) {
  EXPECT_ERROR(Server::Start({"127.0.0.1:0", config_.data}), "another server is using");
  EXPECT_ERROR(Server::Start({config_.listen, CacheOf("other")}), "cannot listen on");
}

TEST_F(FaultTest, OnlyLoopbackIsAllowedWithoutInsecure) {
  // The data folder is in use, so nothing listens even once the address is allowed.
  config_.listen = "0.0.0.0:0";
  EXPECT_ERROR(Server::Start(config_), "--insecure");
  config_.insecure = true;
  EXPECT_ERROR(Server::Start(config_), "another server is using");
}

}  // namespace
}  // namespace kiln
