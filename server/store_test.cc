#include "server/store.h"

#include "plan_format/sample_plan.h"
#include "plan_format/support/files.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"
#include "server/sqlite.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Plans of one size.
std::string PlanFile(uint32_t number) {
  Plan plan = SamplePlan();
  plan.flush.every_operations = number;
  return EncodePlan(plan);
}

Digest Request(int number) { return Digest::Of(std::to_string(number)); }

class StoreTest : public testing::Test {
 protected:
  static constexpr char kModel[] = "the bytes of a model";

  void SetUp() override { ASSERT_OK(Reopen()); }

  absl::Status Reopen(uint64_t limit = 1 << 20) {
    store_.reset();
    KILN_ASSIGN_OR_RETURN(auto catalog, OpenSqliteCatalog(CatalogPath()));
    KILN_ASSIGN_OR_RETURN(auto blobs, OpenFolderBlobStore(Blobs()));
    KILN_ASSIGN_OR_RETURN(store_, Store::Open(std::move(catalog), std::move(blobs), limit));
    return absl::OkStatus();
  }

  fs::path CatalogPath() const { return folder_.path() / "catalog"; }
  fs::path Blobs() const { return folder_.path() / "blobs"; }
  int64_t BlobCount() const { return std::distance(fs::directory_iterator(Blobs()), {}); }

  void AddPlan(int number) {
    ASSERT_OK(store_->AddPlan(Request(number), model_, PlanFile(number)));
  }
  bool HasPlan(int number) { return store_->FindPlan(Request(number)).value().has_value(); }

  void Publish(const std::string& tag) {
    ASSERT_OK(store_->AddModel(model_, kModel));
    ASSERT_OK(store_->Publish({"net", tag}, model_));
  }

  absl::StatusOr<std::string> ReadSegments(int number, const std::vector<uint32_t>& indices) {
    std::string bytes;
    KILN_RETURN_IF_ERROR(
        store_->ReadSegments(Digest::Of(PlanFile(number)), indices, [&](std::string_view segment) {
          bytes += segment;
          return absl::OkStatus();
        }));
    return bytes;
  }

  const Digest model_ = Digest::Of(kModel);
  const uint64_t plan_size_ = PlanFile(1).size();
  ScratchFolder folder_;
  std::unique_ptr<Store> store_;
};

TEST_F(StoreTest, ReadsTheSegmentsAskedFor) {
  AddPlan(1);
  EXPECT_EQ(*ReadSegments(1, {1, 2}), "sixteen bytes...five.");
  EXPECT_ERROR(ReadSegments(1, {3}), "below 3");
  EXPECT_ERROR(ReadSegments(1, {1, 1}), "must ascend");
  EXPECT_ERROR(ReadSegments(2, {0}), "no plan");
}

TEST_F(StoreTest, EvictsTheLeastRecentlyUsedEvenAcrossARestart) {
  AddPlan(1);
  AddPlan(2);
  ASSERT_TRUE(HasPlan(1));
  ASSERT_OK(Reopen(2 * plan_size_));
  AddPlan(3);
  EXPECT_TRUE(HasPlan(1));
  EXPECT_FALSE(HasPlan(2));
  EXPECT_TRUE(HasPlan(3));
  EXPECT_EQ(BlobCount(), 2);
  EXPECT_EQ(store_->GetStats()->evictions, 1);
}

TEST_F(StoreTest, ALimitOfZeroKeepsPublishedModelsAndTheNewestFile) {
  Publish("v1");
  ASSERT_OK(Reopen(0));
  AddPlan(1);
  AddPlan(2);
  EXPECT_FALSE(HasPlan(1));
  EXPECT_TRUE(HasPlan(2));
  EXPECT_EQ(*store_->ReadModel(model_), kModel);
}

TEST_F(StoreTest, AModelThatLosesItsNameToAnotherCanBeEvicted) {
  Publish("v1");
  ASSERT_OK(Reopen(0));
  ASSERT_OK(store_->AddModel(Digest::Of("other"), "other"));
  ASSERT_OK(store_->Publish({"net", "v1"}, Digest::Of("other")));
  EXPECT_ERROR(store_->ReadModel(model_), "no model");
  EXPECT_EQ(BlobCount(), 1);
}

TEST_F(StoreTest, AModelAndItsPlansGoWithItsLastName) {
  Publish("v1");
  Publish("v2");
  AddPlan(1);
  ASSERT_OK(store_->RemoveModel({"net", "v1"}));
  EXPECT_EQ(BlobCount(), 2);
  ASSERT_OK(store_->RemoveModel({"net", "v2"}));
  EXPECT_EQ(BlobCount(), 0);
  EXPECT_FALSE(HasPlan(1));
  EXPECT_ERROR(store_->RemoveModel({"net", "v2"}), "no model is published as net:v2");
}

TEST_F(StoreTest, RemovePlanNeverRemovesAModel) {
  Publish("v1");
  EXPECT_ERROR(store_->RemovePlan(model_), "no plan");
  EXPECT_OK(store_->ReadModel(model_));
}

TEST_F(StoreTest, OnlyThePlanNamedIsReplaced) {
  AddPlan(1);
  const Digest first = Digest::Of(PlanFile(1));
  EXPECT_EQ(store_->AddPlan(Request(1), model_, PlanFile(2))->digest, first);
  EXPECT_EQ(store_->AddPlan(Request(1), model_, PlanFile(2), Digest())->digest, first);
  EXPECT_EQ(store_->AddPlan(Request(1), model_, PlanFile(2), first)->digest,
            Digest::Of(PlanFile(2)));
  EXPECT_EQ(BlobCount(), 1);
}

TEST_F(StoreTest, APlanSharedByTwoRequestsOutlivesOneOfThem) {
  AddPlan(1);
  ASSERT_OK(store_->AddPlan(Request(2), model_, PlanFile(1)));
  ASSERT_OK(store_->AddPlan(Request(2), model_, PlanFile(2), Digest::Of(PlanFile(1))));
  EXPECT_TRUE(HasPlan(1));
  EXPECT_OK(ReadSegments(1, {0, 1, 2}));
}

TEST_F(StoreTest, AnUploadMustMatchItsDigest) {
  EXPECT_ERROR(store_->AddModel(model_, "the bytes of"), "does not match");
  EXPECT_EQ(BlobCount(), 0);
}

TEST_F(StoreTest, OpeningClearsWhatACrashLeft) {
  AddPlan(1);
  ASSERT_OK(WriteFileAtomically(Blobs() / model_.Hex(), kModel));
  ASSERT_OK(WriteFileAtomically(Blobs() / "half written.tmp", "the by"));
  ASSERT_OK(Reopen());
  EXPECT_EQ(BlobCount(), 1);
  EXPECT_OK(ReadSegments(1, {0}));
}

TEST_F(StoreTest, AMissingCatalogDoesNotCostTheBlobs) {
  Publish("v1");
  store_.reset();
  fs::remove(CatalogPath());
  ASSERT_OK(Reopen());
  EXPECT_EQ(BlobCount(), 1);
}

TEST_F(StoreTest, RefusesACatalogThatIsNewerOrIsNone) {
  store_.reset();
  ASSERT_OK(SqliteDatabase::Open(CatalogPath()).value()->RunScript("PRAGMA user_version = 1000"));
  EXPECT_ERROR(Reopen(), "schema version 1000");
  ASSERT_OK(WriteFileAtomically(CatalogPath(), std::string(4096, 'x')));
  EXPECT_ERROR(Reopen(), "not a database");
}

}  // namespace
}  // namespace kiln
