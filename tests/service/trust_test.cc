#include <map>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "client/net/grpc_transport.h"
#include "plan_format/plan/binaries.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/protocol/wire.h"
#include "server/rpc/grpc_server.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

using testing::HasSubstr;

class RolesTest : public ServiceTest {
 protected:
  void SetUp() override {
    config_.rpc.admin_token = "the-first-admin-token";
    StartServer();
  }

  std::string NewToken(const std::string& role) {
    return Ask<v1::CreateTokenRequest, v1::NewToken>("name: 'a-" + role + "' role: '" + role + "'")
        .value()
        .token();
  }
  Connection With(const std::string& token) {
    return Connection::Open({.address = config_.listen, .token = token}).value();
  }
};

TEST_F(RolesTest, EveryMethodAgainstEveryRoleAndNone) {
  // Written out, so that a new method fails this test until its role has been decided.
  const std::map<std::string, std::string> allowed = {
      {"device", " ResolveName GetPlan ReadFile GetRanking SendReport "},
      {"tuner",
       " GetWork Claim Propose GetTrial Report GetCandidate Confirm FinishTuning ReportProof "
       "ReportRanking UploadBinaries GetCandidateCheck "},
      {"admin",
       " UploadFile Publish MoveTag RollBack RemoveName ListModels ListPlans ShowPlan PinPlan "
       "RemovePlan "
       "ListTargets ListDevices ExportRecords ImportRecords GetStats CollectGarbage Verify "
       "ExportCatalog ListOrphans RestoreOrphan PurgeOrphans CheckAncestry ResumeTokens "
       "RevokeCertificate ResumeCertificates ListRevocations "
       "Advance Halt ListRollouts ShowRollout ListKernels ListQueue ShowGrid ShowReports "
       "ImportCatalog CreateToken RevokeToken ListTokens AddKey RetireKey ListKeys ReadAuditLog "}};
  const auto code_of = [](const Connection& connection, const Method& method) {
    const auto& request =
        *google::protobuf::MessageFactory::generated_factory()->GetPrototype(method.input_type());
    return method.server_streaming() ? connection.DownloadAll(request).status().code()
                                     : connection.Ask(request).status().code();
  };
  std::string heard;
  for (const char* role : {"device", "tuner", "admin"}) {
    heard += allowed.at(role);
    const Connection connection = With(NewToken(role));
    for (const Method* method : AllMethods()) {
      const absl::StatusCode code = code_of(connection, *method);
      EXPECT_NE(code, absl::StatusCode::kUnauthenticated);
      EXPECT_NE(code, absl::StatusCode::kUnavailable);
      EXPECT_EQ(code != absl::StatusCode::kPermissionDenied,
                heard.find(" " + method->name() + " ") != std::string::npos)
          << role << " " << method->name();
    }
  }
  ASSERT_OK(Ask<v1::RevokeTokenRequest>("name: 'a-admin'"));
  for (const std::string token : {"", "guessed"}) {
    for (const Method* method : AllMethods())
      EXPECT_EQ(code_of(With(token), *method), absl::StatusCode::kUnauthenticated)
          << method->name();
  }
}

TEST_F(RolesTest, ATokenIsStoredHashedAndEndsWhenRevoked) {
  const std::string token = NewToken("admin");
  EXPECT_THAT(admin_.DownloadAll(v1::ExportCatalogRequest()).value(),
              testing::Not(HasSubstr(token)));
  EXPECT_OK(With(token).Ask(Text<v1::RevokeTokenRequest>("name: 'a-admin' dry_run: true")));
  EXPECT_OK(With(token).Ask(Text<v1::RevokeTokenRequest>("name: 'a-admin'")));
  EXPECT_ERROR(With(token).Ask(v1::GetStatsRequest()), "revoked");

  const v1::AuditLog log = Ask<v1::ReadAuditLogRequest, v1::AuditLog>("").value();
  ASSERT_EQ(log.entries_size(), 4);
  EXPECT_EQ(log.entries(3).caller(), "token a-admin");
  EXPECT_EQ(log.entries(3).action(), "RevokeToken");
}

TEST_F(RolesTest, ADeviceGetsOnlyPlansOfPublishedModels) {
  RemoteOptions options = OptionsOf("a");
  options.server.token = config_.rpc.admin_token;
  ASSERT_OK_AND_ASSIGN(const FetchedPlan plan,
                       RemoteSource::Open(options).value()->GetPlan(request_));
  options = OptionsOf("b");
  options.server.token = NewToken("device");
  ASSERT_OK_AND_ASSIGN(const auto device, RemoteSource::Open(options));
  EXPECT_ERROR(device->GetPlan(request_), "only for published models");
  EXPECT_ERROR(device->connection().ReadFile(plan.digest.Hex()), "no published model");
  ASSERT_OK(Publish("net", model_));
  EXPECT_OK(device->GetPlan(request_));
  EXPECT_ERROR(device->connection().ReadFile(Digest::Of(model_).Hex()), "only an admin");
}

// A client with a pinned key, which reaches the server through one that changes its answers.
class TamperTest : public ServiceTest {
 protected:
  void SetUp() override {
    StartServer();
    ASSERT_OK(Publish("net", model_));
    genuine_ = FetchChecked("direct", request_);
    v1::UploadBinariesRequest upload;
    upload.set_gpu_info(EncodeGpuInfo(request_.gpu));
    upload.set_plan(genuine_.digest.Hex());
    const Plan plan = genuine_.file.Decode().value();
    std::vector<ProgramBinary> programs;
    for (uint32_t i = 0; i < plan.kernels.size(); ++i) programs.push_back({{i}, "machine code"});
    ASSERT_OK(admin_.Upload(upload, binaries_ = EncodeBinaries(programs, plan, request_.gpu)));
    request_.model = *ModelRef::FromName("net");
    key_ = Ask<v1::ListKeysRequest, v1::Keys>("").value().keys(0).key();
    ASSERT_OK_AND_ASSIGN(transport_, GrpcTransport::Open({config_.listen}));
    ASSERT_OK_AND_ASSIGN(middleman_, GrpcServer::Start({"127.0.0.1"}, config_.rpc,
                                                       std::bind_front(&TamperTest::Relay, this)));
  }

  absl::Status Relay(const Method& method, Call& call) {
    std::string request;
    call.Receive(request);
    v1::ReadFileRequest read;
    if (method.name() == "ReadFile" && read.ParseFromString(request)) {
      read.set_accept_zstd(false);
      request = read.SerializeAsString();
    }
    const auto pass = [&](std::string answer) {
      const std::lock_guard lock(tampering_);
      if (method.name() == target_ || read.file() == target_) tamper_(answer);
      return call.Send(answer);
    };
    return transport_->Invoke(method, {1, [&](size_t) { return request; }, pass}, {});
  }

  void TamperWith(const std::string& target, const std::function<void(std::string&)>& tamper) {
    const std::lock_guard lock(tampering_);
    target_ = target;
    tamper_ = tamper;
  }

  absl::StatusOr<FetchedPlan> FetchTampered(const std::string& target,
                                            const std::function<void(std::string&)>& tamper) {
    TamperWith(target, tamper);
    // What `tamper` refers to may end with this call.
    const absl::Cleanup stop = [this] { TamperWith("", [](std::string&) {}); };
    return RemoteSource::Open(
               {{absl::StrCat("127.0.0.1:", middleman_->port())}, {.pinned_keys = {key_}}})
        .value()
        ->GetPlan(request_);
  }

  static void FlipLast(std::string& bytes) { bytes.back() ^= 1; }

  FetchedPlan genuine_;
  std::string binaries_;
  std::string key_;
  // The middleman may still be relaying a call that the client has given up.
  std::mutex tampering_;
  std::string target_;
  std::function<void(std::string&)> tamper_;
  std::unique_ptr<GrpcTransport> transport_;
  std::unique_ptr<GrpcServer> middleman_;
};

TEST_F(TamperTest, ChangedFilesAreRefused) {
  EXPECT_TRUE(FetchTampered("nothing", FlipLast).value().binaries == binaries_);
  EXPECT_ERROR(FetchTampered(genuine_.digest.Hex(), FlipLast), "does not match");
  EXPECT_ERROR(FetchTampered(Digest::Of(genuine_.self_check).Hex(), FlipLast), "does not match");
  ASSERT_OK_AND_ASSIGN(const FetchedPlan from_source,
                       FetchTampered(Digest::Of(binaries_).Hex(), FlipLast));
  EXPECT_EQ(from_source.binaries, "");
  EXPECT_ERROR(from_source.warning, "does not match");
}

TEST_F(TamperTest, ChangedOrResignedStatementsAreRefused) {
  const auto replace = [](const Digest& digest) {
    return [digest](std::string& answer) {
      answer.replace(answer.rfind(digest.Hex()), 64, Digest().Hex());
    };
  };
  EXPECT_ERROR(FetchTampered("ResolveName", replace(Digest::Of(model_))), "sign");
  EXPECT_ERROR(FetchTampered("GetPlan", replace(genuine_.digest)), "sign");
  EXPECT_ERROR(FetchTampered("GetPlan", replace(Digest::Of(binaries_))), "sign");
  EXPECT_ERROR(FetchTampered("ResolveName",
                             [](std::string& answer) {
                               v1::Signed sealed;
                               v1::Mapping mapping;
                               ASSERT_TRUE(sealed.ParseFromString(answer) &&
                                           mapping.ParseFromString(sealed.statement()));
                               answer =
                                   Sign(mapping, {{SigningKey::FromSecret(RandomHex(32)).value()}})
                                       .SerializeAsString();
                             }),
               "sign");
}

TEST_F(TamperTest, AGenuineStatementAboutSomethingElseIsRefused) {
  ASSERT_OK(Publish("other", SmallModel(1)));
  const std::string mapping =
      Ask<v1::ResolveNameRequest, v1::Signed>("name: 'other'").value().SerializeAsString();
  EXPECT_ERROR(FetchTampered("ResolveName", [&](std::string& answer) { answer = mapping; }),
               "another name");
  v1::GetPlanResponse other;
  other.mutable_offer()->ParseFromString(Fetch("direct", RequestFor(SmallModel(1))).offer);
  EXPECT_ERROR(
      FetchTampered("GetPlan", [&](std::string& answer) { answer = other.SerializeAsString(); }),
      "another request");
}

TEST_F(TamperTest, KeysRotate) {
  const std::string old_key = key_;
  const std::string new_key = Ask<v1::AddKeyRequest, v1::Keys>("").value().keys(1).key();
  for (const std::string& key : {old_key, new_key}) {
    key_ = key;
    EXPECT_OK(FetchTampered("nothing", FlipLast));
  }
  ASSERT_OK(Ask<v1::RetireKeyRequest>("key: '" + old_key + "'"));
  EXPECT_ERROR(Ask<v1::RetireKeyRequest>("key: '" + new_key + "'"), "");
  EXPECT_OK(FetchTampered("nothing", FlipLast));
  key_ = old_key;
  EXPECT_ERROR(FetchTampered("nothing", FlipLast), "sign");
}

}  // namespace
}  // namespace kiln
