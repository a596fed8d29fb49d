// How a client reaches a server, and whom a server on loopback takes it for.
#include "tests/service/fixture.h"
#include "tests/service/proxy.h"

namespace kiln {
namespace {

absl::Status Greet(const ServerOptions& server, const CallOptions& call = {}) {
  return Connection::Open(server).value().Ask(v1::ListKeysRequest(), call).status();
}

using ConnectionTest = ServiceTest;

TEST_F(ConnectionTest, ARoundTripOf700MsIsNoOutage) {
  Proxy proxy(config_.listen);
  proxy.round_trip_ms = 700;
  EXPECT_OK(Greet({proxy.address()}));
}

TEST_F(ConnectionTest, AServerIsDownOnlyIfTwoConnectionsFail) {
  Proxy proxy(config_.listen);
  proxy.refusals = 1;
  EXPECT_OK(Greet({proxy.address()}));
  proxy.refusals = 3;
  EXPECT_ERROR(Greet({proxy.address()}), "cannot connect");
  EXPECT_EQ(proxy.refusals, 1);
}

TEST_F(ConnectionTest, AnAttemptOutlivesACallerThatCannotWait) {
  Proxy proxy(config_.listen);
  proxy.allowance = 0;
  proxy.stalls = true;
  ASSERT_OK_AND_ASSIGN(const Connection connection, Connection::Open({proxy.address()}));
  EXPECT_ERROR(connection.Ask(v1::ListKeysRequest(), {.connect_patience = absl::Milliseconds(50)}),
               "no answer");
  proxy.allowance = INT64_MAX;
  EXPECT_OK(connection.Ask(v1::ListKeysRequest()));
  EXPECT_EQ(proxy.connections, 1);
}

TEST_F(ConnectionTest, ADeviceWithAPlanDoesNotWaitOutASilentServer) {
  Proxy proxy(config_.listen);
  const RemoteOptions options = {{proxy.address(), absl::Hours(1)}, {CacheOf("a")}};
  ASSERT_OK(RemoteSource::Open(options).value()->GetPlan(request_));
  proxy.stalls = true;
  proxy.allowance = 0;
  ASSERT_OK_AND_ASSIGN(const FetchedPlan kept,
                       RemoteSource::Open(options).value()->GetPlan(request_));
  EXPECT_ERROR(kept.warning, "within 4s");
}

TEST_F(ConnectionTest, ASilentReplicaDoesNotKeepAClientFromTheNext) {
  Proxy silent(config_.listen);
  silent.allowance = 0;
  silent.stalls = true;
  // A client starts with either.
  while (silent.connections == 0)
    ASSERT_OK(Greet({silent.address() + "," + config_.listen, absl::Hours(1)}));
}

class LoopbackTest : public ServiceTest {
 protected:
  void SetUp() override {
    config_.rpc.insecure = false;
    StartServer();
  }
};

TEST_F(LoopbackTest, TheOwnUserIsAnAdminUnderEitherNameAndAcrossARestart) {
  ASSERT_OK(Publish("net", model_));
  EXPECT_OK(Client("a")->GetPlan(request_));
  EXPECT_OK(Greet({"localhost" + config_.listen.substr(config_.listen.find(':'))}));
  const Connection running = admin_;
  StopServer();
  EXPECT_ERROR(running.Ask(v1::ListKeysRequest()), "cannot connect");
  StartServer();
  EXPECT_EQ(running.Ask<v1::AuditLog>(v1::ReadAuditLogRequest()).value().entries(0).caller(),
            "the server's own user");
}

TEST_F(LoopbackTest, EachOfSeveralServersGetsItsOwnCalls) {
  ASSERT_OK_AND_ASSIGN(const auto other, Server::Start({"127.0.0.1:0", CacheOf("other")}));
  ASSERT_OK(Publish("net", model_));
  EXPECT_EQ(Connection::Open({other->address()})
                .value()
                .Ask<v1::Stats>(v1::GetStatsRequest())
                .value()
                .models(),
            0);
  EXPECT_EQ(Stats().models(), 1);
}

TEST_F(LoopbackTest, ACallerBehindTheOwnUsersProxyHasOnlyWhatItsTokenGives) {
  ASSERT_OK(Publish("net", model_));
  const auto resolve = Text<v1::ResolveNameRequest>("name: 'net'");
  {
    const Proxy proxy(config_.listen);
    ASSERT_OK_AND_ASSIGN(const Connection stranger, Connection::Open({proxy.address()}));
    EXPECT_ERROR(stranger.Ask(v1::ListKeysRequest()), "needs a token");
    EXPECT_ERROR(stranger.Ask(resolve), "needs a token");
  }
  const std::string token =
      Ask<v1::CreateTokenRequest, v1::NewToken>("name: 'fleet' role: 'device'").value().token();
  const Proxy proxy(config_.listen);
  for (const std::string& address : {proxy.address(), config_.listen}) {
    ASSERT_OK_AND_ASSIGN(const Connection device,
                         Connection::Open({.address = address, .token = token}));
    EXPECT_OK(device.Ask(resolve));
    EXPECT_ERROR(device.Ask(v1::ListKeysRequest()), "needs the role admin");
  }
}

}  // namespace
}  // namespace kiln
