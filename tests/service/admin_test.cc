#include <set>

#include "plan_format/protocol/wire.h"
#include "plan_format/support/files.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

class AdminTest : public ServiceTest {
 protected:
  v1::ListPlansResponse Plans(const std::string& filter) {
    return Ask<v1::ListPlansRequest, v1::ListPlansResponse>(filter).value();
  }
  v1::VerifyResponse Verify(const std::string& text) {
    return Ask<v1::VerifyRequest, v1::VerifyResponse>(text).value();
  }
  static std::string About(const FetchedPlan& plan) {
    return "plan: '" + plan.digest.Hex().substr(0, 8) + "' ";
  }
};

TEST_F(AdminTest, PlansAreFilteredAndPaged) {
  ASSERT_OK(Publish("net", model_));
  Fetch("a", RequestFor(SmallModel(1)));
  for (const char* name : {"Rocket", "Anvil", "it's \x1b[0m \xff%"}) {
    request_.gpu.name = name;
    Fetch("a", request_);
  }
  EXPECT_EQ(Plans("model: 'net'").plans_size(), 3);
  EXPECT_EQ(Plans("model: '" + Digest::Of(model_).Hex().substr(0, 6) + "'").plans_size(), 3);
  EXPECT_EQ(Plans("device: 'ROCK'").plans_size(), 2);
  EXPECT_EQ(Plans("device_class: '" + DeviceClass(request_.gpu) + "'").plans(0).device(),
            "cl it\\'s \\x1b[0m \\xff%");
  EXPECT_EQ(Plans("only_pinned: true").plans_size(), 0);
  const v1::ListPlansResponse first = Plans("limit: 3");
  const v1::ListPlansResponse rest = Plans("limit: 3 page: '" + first.next_page() + "'");
  EXPECT_EQ(first.plans_size(), 3);
  EXPECT_EQ(rest.plans_size(), 1);
  EXPECT_EQ(rest.next_page(), "");
}

TEST_F(AdminTest, PinnedAndProvenPlansAndPublishedModelsAreNeverEvicted) {
  ASSERT_OK(Publish("net", model_));
  const FetchedPlan proven = FetchChecked("a", request_);
  v1::ReportProofRequest proof;
  *proof.mutable_query() = ToWire(request_.query());
  proof.set_plan(proven.digest.Hex());
  ASSERT_OK(admin_.Ask(proof));
  const FetchedPlan pinned = Fetch("a", RequestFor(SmallModel(1)));
  Fetch("a", RequestFor(SmallModel(2)));
  ASSERT_OK(Ask<v1::PinPlanRequest>(About(pinned) + "pinned: true"));
  ASSERT_OK(Collect("cache_bytes: 0"));
  EXPECT_EQ(Stats().plans(), 2);
  EXPECT_EQ(Stats().models(), 1);
  EXPECT_EQ(Fetch("b", RequestFor(SmallModel(1))).origin, PlanOrigin::kServerCache);

  EXPECT_ERROR(Ask<v1::RemovePlanRequest>(About(pinned)), "pinned");
  ASSERT_OK(Ask<v1::PinPlanRequest>(About(pinned)));
  ASSERT_OK(Ask<v1::RemovePlanRequest>(About(pinned) + "dry_run: true"));
  ASSERT_OK(Ask<v1::RemovePlanRequest>(About(pinned)));
  EXPECT_ERROR(Ask<v1::ShowPlanRequest>(About(pinned)), "no plan");
}

TEST_F(AdminTest, VerifyFindsDamageAndRepairsWhatItCan) {
  ASSERT_OK(Publish("net", model_));
  const FetchedPlan plan = FetchChecked("a", request_);
  EXPECT_EQ(Verify("").files(), 3);
  ReplaceBlob(Joined(plan.file), "junk");
  ReplaceBlob(plan.self_check, "");
  EXPECT_EQ(Verify("").damaged_size(), 2);
  EXPECT_EQ(Verify("repair: true").damaged_size(), 2);
  EXPECT_EQ(Verify("").damaged_size(), 0);
  EXPECT_TRUE(FetchChecked("b", request_).self_check == plan.self_check);

  ReplaceBlob(model_, "junk");
  EXPECT_FALSE(Verify("repair: true").damaged(0).repaired());
  ASSERT_OK(Publish("net", model_));
  EXPECT_EQ(Verify("").damaged_size(), 0);
}

TEST_F(AdminTest, RepairTakesBackAModelThatOnlySeemedLost) {
  ASSERT_OK(Publish("net", model_));
  ASSERT_OK(Database(Catalog()).Change(
      [](Sql& sql) { sql.Run("UPDATE files SET damaged = 1 WHERE kind = 'model'"); }));
  EXPECT_EQ(Verify("").damaged_size(), 1);
  Verify("repair: true");
  EXPECT_EQ(Verify("").damaged_size(), 0);
}

TEST_F(AdminTest, VerifyFindsACatalogThatContradictsItself) {
  for (const auto& [damage, fault] :
       {std::pair("UPDATE tags SET version = 7", "net:latest points to a version that is missing"),
        {"UPDATE members SET description = substr(description, 1, 9)", "damaged member"},
        {"DELETE FROM releases", "above its last"},
        {"UPDATE signing_keys SET secret = key", "signing key"}}) {
    UseNewStorage();
    StartServer();
    ASSERT_OK(Publish("net", model_));
    EXPECT_THAT(Verify("").catalog_faults(), testing::IsEmpty());
    ASSERT_OK(Database(Catalog()).Change([statement = damage](Sql& sql) { sql.Run(statement); }));
    EXPECT_THAT(Verify("").catalog_faults(), testing::ElementsAre(testing::HasSubstr(fault)));
  }
}

TEST_F(AdminTest, VerifyFindsAZeroedPageOfSqlite) {
  config_.catalog.clear();
  StartServer();
  ASSERT_OK(Publish("net", model_));
  StopServer();
  const auto [page, size] =
      Database(Catalog())
          .Read([](Sql& sql) {
            return std::pair(sql.Number("SELECT rootpage FROM sqlite_master WHERE name = 'tags'"),
                             sql.Number("PRAGMA page_size"));
          })
          .value();
  const std::filesystem::path path = config_.data / "catalog.sqlite";
  ASSERT_OK_AND_ASSIGN(std::string file, ReadFile(path));
  ASSERT_OK(WriteFileAtomically(path, file.replace((page - 1) * size, size, size, '\0')));
  StartServer();
  EXPECT_THAT(Verify("").catalog_faults(),
              testing::ElementsAre(testing::HasSubstr("catalog.sqlite")));
}

TEST_F(AdminTest, AnExportFillsANewServerWithTheSameKeysAndPlans) {
  ASSERT_OK(Publish("net", model_));
  request_.model = *ModelRef::FromName("net");
  const FetchedPlan before = FetchChecked("a", request_);
  const std::string key = Ask<v1::ListKeysRequest, v1::Keys>("").value().keys(0).key();
  v1::Snapshot snapshot;
  ASSERT_TRUE(snapshot.ParseFromString(admin_.DownloadAll(v1::ExportCatalogRequest()).value()));
  std::vector<std::string> files;
  for (const v1::StoredFile& file : snapshot.files())
    files.push_back(admin_.ReadFile(file.digest()).value());
  EXPECT_ERROR(admin_.Upload(v1::ImportCatalogRequest(), snapshot.catalog()),
               "import into a new one");

  UseNewStorage();
  StartServer();
  EXPECT_ERROR(admin_.Upload(v1::ImportCatalogRequest(), snapshot.catalog()),
               "lacks the published model");
  for (int i = 0; i < snapshot.files_size(); ++i)
    ASSERT_OK(admin_.UploadFile(snapshot.files(i).kind(), files[i]));
  ASSERT_OK(admin_.Upload(v1::ImportCatalogRequest(), snapshot.catalog()));
  RemoteOptions pinned = OptionsOf("b");
  pinned.cache.pinned_keys = {key};
  ASSERT_OK_AND_ASSIGN(const FetchedPlan after,
                       RemoteSource::Open(pinned).value()->GetPlan(request_));
  EXPECT_EQ(after.origin, PlanOrigin::kServerCache);
  EXPECT_TRUE(Joined(after.file) == Joined(before.file) && after.self_check == before.self_check);
}

TEST_F(AdminTest, NamesThatAreNotPlainAreRefused) {
  for (const char* name :
       {"../net", "a b", "net'; --", "net\n", "", "net@1", "net/member", "-rf"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Publish(name, model_).status())) << name;
  }
  EXPECT_EQ((Ask<v1::ListModelsRequest, v1::ListModelsResponse>("").value().models_size()), 0);
}

}  // namespace
}  // namespace kiln
