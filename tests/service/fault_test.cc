#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "client/cli/local/local_source.h"
#include "client/fetch/remote_source.h"
#include "plan_format/support/files.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

using FaultTest = ServiceTest;

TEST_F(FaultTest, ADeviceStartsFromItsCacheWhileTheServerIsDown) {
  ASSERT_OK(Publish("net", model_));
  request_.model = *ModelRef::FromName("net");
  const auto client = Client("a");
  ASSERT_OK_AND_ASSIGN(const auto inputs, client->DescribeInputs(*ModelName::Parse("net")));
  ASSERT_EQ(inputs.size(), 1);
  EXPECT_EQ(inputs[0].shape, Shape({1, 9, 9, 8}));
  ASSERT_OK_AND_ASSIGN(const FetchedPlan online, client->GetPlan(request_));

  StopServer();
  ASSERT_OK_AND_ASSIGN(const FetchedPlan offline, client->GetPlan(request_));
  EXPECT_EQ(offline.origin, PlanOrigin::kLocalCache);
  EXPECT_TRUE(Joined(offline.file) == Joined(online.file));
  EXPECT_ERROR(offline.warning, config_.listen);
  EXPECT_EQ(Client("a")->DescribeInputs(*ModelName::Parse("net")).value(), inputs);
  EXPECT_ERROR(Client("b")->GetPlan(request_), "cannot connect to a server at " + config_.listen);

  StartServer();
  EXPECT_OK(client->GetPlan(request_).value().warning);
}

TEST_F(FaultTest, AServerThatNeverAnswersCountsAsDown) {
  // With a pinned key, what is kept holds for any address.
  const std::vector pins = {Ask<v1::ListKeysRequest, v1::Keys>("").value().keys(0).key()};
  const FetchedPlan online =
      RemoteSource::Open({{config_.listen}, {.folder = CacheOf("a"), .pinned_keys = pins}})
          .value()
          ->GetPlan(request_)
          .value();
  const int silent = socket(AF_INET, SOCK_STREAM, 0);
  const absl::Cleanup closer = [silent] { close(silent); };
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(silent, reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(silent, 1), 0);
  ASSERT_EQ(getsockname(silent, reinterpret_cast<sockaddr*>(&address), &size), 0);

  const ServerOptions server{absl::StrCat("127.0.0.1:", ntohs(address.sin_port)),
                             absl::Milliseconds(100)};
  ASSERT_OK_AND_ASSIGN(const auto client,
                       RemoteSource::Open({server, {.folder = CacheOf("a"), .pinned_keys = pins}}));
  ASSERT_OK_AND_ASSIGN(const FetchedPlan offline, client->GetPlan(request_));
  EXPECT_TRUE(Joined(offline.file) == Joined(online.file));
  EXPECT_ERROR(offline.warning, "no answer");
}

TEST_F(FaultTest, ADamagedDeviceCacheIsNeverUsedAndIsRepairedBySegment) {
  const FetchedPlan good = Fetch("a", request_);
  FlipLastByte(KeptFiles("a").at(0));
  StopServer();
  EXPECT_ERROR(Client("a")->GetPlan(request_), "cannot connect");

  StartServer();
  const FetchedPlan repaired = Fetch("a", request_);
  EXPECT_TRUE(Joined(repaired.file) == Joined(good.file));
  EXPECT_EQ(repaired.downloaded_bytes, ListSegments(Joined(good.file))->back().size);
  EXPECT_EQ(Fetch("a", request_).origin, PlanOrigin::kLocalCache);
}

TEST_F(FaultTest, ACacheThatCannotBeWrittenIsOnlyAWarning) {
  ASSERT_OK(WriteFileAtomically(CacheOf("a"), "a file, not a folder"));
  EXPECT_ERROR(Fetch("a", request_).warning, "the plan was not kept");
  EXPECT_ERROR(LocalSource::Open(CacheOf("a")).value()->GetPlan(request_).value().warning,
               "was not kept");
}

TEST_F(FaultTest, ADamagedTruncatedOrLostPlanBlobIsCompiledAgain) {
  const std::string good = Joined(Fetch("a", request_).file);
  int devices = 0;
  for (const std::string& damaged :
       {good.substr(0, good.size() - 1) + "?", good.substr(0, 10), std::string()}) {
    ReplaceBlob(good, damaged);
    // The server has it in memory.
    StartServer();
    EXPECT_TRUE(Joined(Fetch(std::to_string(++devices), request_).file) == good);
  }
  EXPECT_EQ(Stats().compiles(), 4);
}

TEST_F(FaultTest, ADamagedModelBlobIsNeverCompiledAndAnUploadRepairsIt) {
  ASSERT_OK(Publish("net", model_));
  ReplaceBlob(model_, SmallModel(1));
  PlanRequest named = request_;
  named.model = *ModelRef::FromName("net");
  EXPECT_ERROR(Client("a")->GetPlan(named), "damaged; publish it again");
  ASSERT_OK(Publish("net", model_));
  EXPECT_OK(Client("a")->GetPlan(named));
}

TEST_F(FaultTest, TheLocalSourceKeepsAndRepairsTheServersPlan) {
  const std::string served = Joined(Fetch("a", request_).file);
  const auto origin = [&] {
    const FetchedPlan plan = LocalSource::Open(CacheOf("b")).value()->GetPlan(request_).value();
    EXPECT_TRUE(Joined(plan.file) == served);
    return plan.origin;
  };
  EXPECT_EQ(origin(), PlanOrigin::kCompiled);
  EXPECT_EQ(origin(), PlanOrigin::kLocalCache);
  FlipLastByte(FilesUnder(CacheOf("b") / "local/files").at(0));
  EXPECT_EQ(origin(), PlanOrigin::kCompiled);
}

TEST_F(FaultTest, TwoServersShareNeitherAnSqliteFileNorAPort) {
  const ServerConfig first = {.listen = "127.0.0.1:0", .data = CacheOf("first")};
  ASSERT_OK_AND_ASSIGN(const auto server, Server::Start(first));
  EXPECT_ERROR(Server::Start(first), "another server is using");
  EXPECT_ERROR(Server::Start({config_.listen, CacheOf("other")}), "cannot listen on");
}

TEST_F(FaultTest, AnotherAddressNeedsTlsAndCredentialsOrInsecure) {
  // The data folder is in use, so nothing listens even once the address is allowed.
  ServerConfig config = {.listen = "127.0.0.1:0", .data = CacheOf("first")};
  ASSERT_OK_AND_ASSIGN(const auto server, Server::Start(config));
  config.listen = "0.0.0.0:0";
  for (const bool has_tls : {false, true}) {
    for (const bool has_token : {false, true}) {
      config.rpc.certificate = config.rpc.private_key = has_tls ? "PEM" : "";
      config.rpc.admin_token = has_token ? "secret" : "";
      EXPECT_ERROR(Server::Start(config),
                   has_tls && has_token ? "another server is using" : "--insecure");
    }
  }
  config.rpc = {};
  config.rpc.insecure = true;
  EXPECT_ERROR(Server::Start(config), "another server is using");
}

}  // namespace
}  // namespace kiln
