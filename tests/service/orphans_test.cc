#include "client/cli/admin/commands.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

class OrphansTest : public ServiceTest {
 protected:
  // Stores the file as a later state of this catalog did, long enough ago. Returns its key.
  std::string Abandon(const std::string& file) {
    const std::string identity =
        Database(Catalog())
            .Read([](Sql& sql) { return sql.Run("SELECT id FROM identity").at(0).Text(0); })
            .value();
    const std::string key = absl::StrCat(Digest::Of(file).Hex(), ".", identity, ".1000.later");
    EXPECT_OK(Blobs()->Put(key, file));
    return key;
  }
  v1::Orphans List() { return Ask<v1::ListOrphansRequest, v1::Orphans>("").value(); }
  absl::StatusOr<v1::Orphans> Purge(const std::string& text) {
    return Ask<v1::PurgeOrphansRequest, v1::Orphans>(text);
  }
  static std::string Start(const std::string& file) { return Digest::Of(file).Hex().substr(0, 8); }
};

TEST_F(OrphansTest, ACollectionSetsThemAsideLogsThemOnceAndDeletesNone) {
  testing::internal::CaptureStderr();
  const std::string key = Abandon(model_);
  EXPECT_EQ(Collect("cache_bytes: 0").value().orphans(), 1);
  EXPECT_EQ(Collect("cache_bytes: 0").value().orphans(), 1);
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, testing::AllOf(HasSubstr("orphan_set_aside"), HasSubstr(key)));
  EXPECT_EQ(log.find(key), log.rfind(key));
  EXPECT_TRUE(Blobs()->Read(key, 0, model_.size()).value() == model_);
}

TEST_F(OrphansTest, AnAdminPublishesOneAgain) {
  Abandon(model_);
  ASSERT_EQ(List().orphans_size(), 1);
  EXPECT_EQ(List().orphans(0).kind(), "model");
  EXPECT_FALSE(List().orphans(0).has_copy());
  EXPECT_ERROR(RestoreOrphanCommand(admin_, "", {.name = "net"}), "no orphan");
  ASSERT_OK(RestoreOrphanCommand(admin_, Start(model_), {.name = "net"}));
  EXPECT_TRUE(List().orphans(0).has_copy());
  ASSERT_OK(Purge("all: true"));
  request_.model = *ModelRef::FromName("net");
  EXPECT_OK(Client("a")->GetPlan(request_));
}

TEST_F(OrphansTest, AModelOfALaterStateKeepsItsNumberFromOtherModels) {
  ASSERT_OK(Publish("net", model_));
  // As a crash during an upload leaves it.
  Abandon(model_);
  ASSERT_EQ(Collect().value().orphans(), 1);
  EXPECT_EQ(Publish("net", SmallModel(1)).value().version(), 2);
  Abandon(SmallModel(2));
  ASSERT_EQ(Collect().value().orphans(), 2);
  EXPECT_GT(Publish("net", SmallModel(3)).value().version(), 1000);
}

TEST_F(OrphansTest, APlanOrADamagedModelIsNotRestored) {
  const std::string plan = Joined(Fetch("a", request_).file);
  Abandon(plan);
  EXPECT_EQ(List().orphans(0).kind(), "plan");
  EXPECT_ERROR(RestoreOrphanCommand(admin_, Start(plan), {.name = "net"}), "no model");
  ASSERT_OK(Blobs()->Put(Abandon(SmallModel(1)), SmallModel(2)));
  EXPECT_ERROR(RestoreOrphanCommand(admin_, Start(SmallModel(1)), {.name = "net"}), "damaged");
}

TEST_F(OrphansTest, APurgeDeletesOnlyWhatItIsToldToAndNothingOfAnotherCatalog) {
  ASSERT_OK(admin_.UploadFile("model", model_));
  const std::string foreign = Digest::Of("x").Hex() + ".theirs.1000.old";
  ASSERT_OK(Blobs()->Put(foreign, "x"));
  Abandon(SmallModel(1));
  Abandon(SmallModel(2));
  EXPECT_ERROR(Purge(""), "--all");
  EXPECT_ERROR(Purge("digest: '" + Start(model_) + "'"), "no orphan");
  EXPECT_EQ(Purge("all: true dry_run: true").value().orphans_size(), 2);
  EXPECT_EQ(Purge("digest: '" + Start(SmallModel(1)) + "'").value().orphans_size(), 1);
  EXPECT_EQ(BlobOf(SmallModel(1)), "");
  EXPECT_NE(BlobOf(SmallModel(2)), "");
  ASSERT_OK(Purge("all: true"));
  EXPECT_THAT(List().orphans(), IsEmpty());
  EXPECT_THAT(Blobs()->List().value(), testing::UnorderedElementsAre(foreign, BlobOf(model_)));
}

TEST_F(OrphansTest, WhileThereAreAnyNoModelIsEvicted) {
  // The later catalog may have published this upload.
  ASSERT_OK(admin_.UploadFile("model", model_));
  Abandon(SmallModel(1));
  ASSERT_OK(Collect("cache_bytes: 0"));
  EXPECT_NE(BlobOf(model_), "");
  ASSERT_OK(Purge("all: true"));
  ASSERT_OK(Collect("cache_bytes: 0"));
  EXPECT_EQ(BlobOf(model_), "");
}

}  // namespace
}  // namespace kiln
