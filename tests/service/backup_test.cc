#include <mutex>

#include "client/cli/admin/commands.h"
#include "client/net/grpc_transport.h"
#include "plan_format/support/files.h"
#include "server/rpc/grpc_server.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

using testing::ElementsAre;

class BackupTest : public ServiceTest {
 protected:
  absl::Status Export() { return ExportFrom(admin_); }
  absl::Status ExportFrom(const Connection& server) {
    absl::Status outcome;
    KILN_RETURN_IF_ERROR(ExportCommand(server, backup_, outcome).status());
    return outcome;
  }
  void LoseEverything() {
    UseNewStorage();
    StartServer();
  }
  // Into a new server.
  absl::Status Restore(bool is_up_to_date = false) {
    LoseEverything();
    absl::Status outcome;
    KILN_RETURN_IF_ERROR(ImportCommand(admin_, backup_, is_up_to_date, outcome).status());
    return outcome;
  }

  std::vector<std::string> Versions() {
    const auto list = Ask<v1::ListModelsRequest, v1::ListModelsResponse>("").value();
    std::vector<std::string> names;
    for (const v1::PublishedModel& model : list.models()) names.push_back(model.name());
    return names;
  }
  absl::StatusOr<FetchedPlan> PlanOf(const std::string& name, const std::string& device = "a") {
    request_.model = *ModelRef::FromName(name);
    return Client(device)->GetPlan(request_);
  }
  std::filesystem::path CopyOf(const std::string& file) const {
    return backup_ / "files" / Digest::Of(file).Hex();
  }
  Connection WithNewToken(const std::string& name) {
    const auto created =
        Ask<v1::CreateTokenRequest, v1::NewToken>("role: 'admin' name: '" + name + "'");
    return Connection::Open({.address = config_.listen, .token = created.value().token()}).value();
  }

  const std::filesystem::path backup_ = folder_.path() / "backup";
};

TEST_F(BackupTest, AnotherCatalogDoesNotReplaceAnExport) {
  ASSERT_OK(Publish("net", model_));
  ASSERT_OK(Export());
  LoseEverything();
  EXPECT_ERROR(Export(), "of another catalog");
  ASSERT_OK(Publish("net", SmallModel(1)));
  EXPECT_ERROR(Export(), "of another catalog");
  ASSERT_OK(Restore());
  EXPECT_OK(admin_.ReadFile(Digest::Of(model_).Hex()));
  EXPECT_OK(Export());
}

TEST_F(BackupTest, AnOlderStateOrADamagedCatalogDoesNotReplaceAnExport) {
  ASSERT_OK(Publish("net", model_));
  absl::Status outcome;
  ASSERT_OK(ExportCommand(admin_, folder_.path() / "older", outcome));
  ASSERT_OK(Publish("net", SmallModel(1)));
  ASSERT_OK(Export());
  ASSERT_OK(Database(Catalog()).Change([](Sql& sql) { sql.Run("UPDATE tags SET version = 7"); }));
  EXPECT_ERROR(Export(), "catalog is damaged");
  LoseEverything();
  ASSERT_OK(ImportCommand(admin_, folder_.path() / "older", false, outcome));
  EXPECT_ERROR(Export(), "later state");
  ASSERT_OK(Restore());
  EXPECT_THAT(Versions(), ElementsAre("net@1", "net@2"));
}

TEST_F(BackupTest, WhatWasRemovedLeavesTheFolder) {
  ASSERT_OK(Publish("old", model_));
  ASSERT_OK(Export());
  ASSERT_OK(WriteFileAtomically(backup_ / "files/notes.txt", "mine"));
  ASSERT_OK(Ask<v1::RemoveNameRequest>("name: 'old'"));
  ASSERT_OK(Export());
  EXPECT_FALSE(exists(CopyOf(model_)));
  EXPECT_TRUE(exists(backup_ / "files/notes.txt"));
}

TEST_F(BackupTest, ARemovalDuringAnExportDoesNotFailIt) {
  ASSERT_OK(Publish("gone", model_));
  ASSERT_OK(Publish("kept", SmallModel(1)));
  ASSERT_OK_AND_ASSIGN(const auto transport, GrpcTransport::Open({config_.listen}));
  std::once_flag once;
  const auto relay = [&](const Method& method, Call& call) {
    if (method.name() == "ReadFile")
      std::call_once(once, [&] { EXPECT_OK(Ask<v1::RemoveNameRequest>("name: 'gone'")); });
    std::string request;
    call.Receive(request);
    return transport->Invoke(method,
                             {1, [&](size_t) { return request; },
                              [&](const std::string& answer) { return call.Send(answer); }},
                             {});
  };
  ASSERT_OK_AND_ASSIGN(const auto between, GrpcServer::Start({"127.0.0.1"}, config_.rpc, relay));
  ASSERT_OK(ExportFrom(Connection::Open({absl::StrCat("127.0.0.1:", between->port())}).value()));
  ASSERT_OK(Restore());
  EXPECT_THAT(Versions(), ElementsAre("kept@1"));
}

TEST_F(BackupTest, ADamagedModelCostsOnlyItselfAndPublishingItMendsIt) {
  ASSERT_OK(Publish("damaged", model_));
  ASSERT_OK(Publish("healthy", SmallModel(1)));
  ReplaceBlob(model_, "junk");
  EXPECT_ERROR(Export(), Digest::Of(model_).Hex());
  EXPECT_ERROR(Restore(), Digest::Of(model_).Hex());
  EXPECT_OK(PlanOf("healthy"));
  EXPECT_EQ((Ask<v1::VerifyRequest, v1::VerifyResponse>("").value().damaged_size()), 1);
  EXPECT_EQ(Publish("damaged", model_).value().version(), 1);
  EXPECT_OK(PlanOf("damaged"));
}

TEST_F(BackupTest, AGoodCopyOutlastsDamageOnTheServer) {
  ASSERT_OK(Publish("net", model_));
  ASSERT_OK(Export());
  ReplaceBlob(model_, "junk");
  StartServer();
  ASSERT_OK(Export());
  ASSERT_OK(Restore());
  EXPECT_OK(PlanOf("net"));
}

TEST_F(BackupTest, DamageInTheFolderIsNamed) {
  ASSERT_OK(Publish("damaged", model_));
  ASSERT_OK(Publish("healthy", SmallModel(1)));
  ASSERT_OK(Export());
  FlipLastByte(CopyOf(model_));
  EXPECT_ERROR(Restore(), Digest::Of(model_).Hex());
  EXPECT_OK(PlanOf("healthy"));
  FlipLastByte(backup_ / "snapshot");
  EXPECT_ERROR(Restore(), "the snapshot is damaged");
}

TEST_F(BackupTest, NoTokenWorksAfterARestoreUntilAnAdminResumesIt) {
  const Connection kept = WithNewToken("kept");
  const Connection revoked = WithNewToken("revoked");
  ASSERT_OK(Export());
  ASSERT_OK(Ask<v1::RevokeTokenRequest>("name: 'revoked'"));
  ASSERT_OK(Restore());
  EXPECT_ERROR(revoked.Ask(v1::ListKeysRequest()), "suspended");
  EXPECT_ERROR(revoked.Ask(Text<v1::ResumeTokensRequest>("all: true")), "suspended");
  EXPECT_TRUE(IsOutage(kept.Ask(v1::ListKeysRequest()).status()));
  EXPECT_ERROR(Ask<v1::ResumeTokensRequest>(""), "--all");
  ASSERT_OK(Ask<v1::ResumeTokensRequest>("names: 'kept'"));
  EXPECT_OK(kept.Ask(v1::ListKeysRequest()));
  // Nor does a later move, however faithful, resume it.
  ASSERT_OK(Export());
  ASSERT_OK(Restore(/*is_up_to_date=*/true));
  EXPECT_OK(kept.Ask(v1::ListKeysRequest()));
  EXPECT_ERROR(revoked.Ask(v1::ListKeysRequest()), "suspended");
}

TEST_F(BackupTest, NoVersionNumberIsGivenAgainAfterARestore) {
  ASSERT_OK(Publish("net", model_));
  ASSERT_OK(Export());
  const uint32_t lost = Publish("net", SmallModel(1)).value().version();
  const uint32_t lost_of_new = Publish("new", SmallModel(1)).value().version();
  ASSERT_OK(Restore());
  const uint32_t next = Publish("net", SmallModel(2)).value().version();
  EXPECT_GT(next, lost);
  EXPECT_GT(Publish("new", SmallModel(2)).value().version(), lost_of_new);
  EXPECT_EQ(Publish("net", SmallModel(3)).value().version(), next + 1);
  EXPECT_OK(PlanOf(absl::StrCat("net@", next)));
  ASSERT_OK(Restore(/*is_up_to_date=*/true));
  EXPECT_EQ(Publish("net", SmallModel(2)).value().version(), 2);
}

TEST_F(BackupTest, ADeviceThatHasSeenLaterMappingsFollowsARestoredServer) {
  ASSERT_OK(Publish("net", model_));
  const Digest exported = PlanOf("net").value().digest;
  ASSERT_OK(Export());
  ASSERT_OK(Publish("net", SmallModel(1)));
  ASSERT_NE(PlanOf("net").value().digest, exported);
  ASSERT_OK(Restore());
  EXPECT_EQ(PlanOf("net").value().digest, exported);
}

}  // namespace
}  // namespace kiln
