// Plans of one model store its weights once: on the server, on a device and in a bundle.
#include "client/cli/admin/commands.h"
#include "client/cli/local/local_source.h"
#include "client/loading/fallback_chain.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

constexpr uint64_t kWeightBytes = 3 * kMatrixBytes;

class SharingTest : public ServiceTest {
 protected:
  void SetUp() override {
    StartServer();
    ASSERT_OK(Publish("net", matrices_));
    for (const int64_t rows : {1, 16, 100}) {
      PlanRequest request = RequestFor(matrices_);
      request.options.input_shapes["0"] = {rows, kMatrixWidth};
      requests_.push_back(request);
      requests_.push_back(ConservativeRequest(request));
    }
  }

  static uint64_t BytesUnder(const std::filesystem::path& folder) {
    uint64_t bytes = 0;
    for (const std::filesystem::path& file : FilesUnder(folder)) bytes += file_size(file);
    return bytes;
  }

  std::vector<std::string> SegmentBlobs() const {
    std::vector<std::string> keys = Blobs()->List().value();
    std::erase_if(keys, [](const std::string& key) { return key.find("segment") == key.npos; });
    return keys;
  }

  absl::StatusOr<v1::Removal> RemovePlan(const FetchedPlan& plan) {
    return Ask<v1::RemovePlanRequest, v1::Removal>("plan: '" + plan.digest.Hex() + "'");
  }

  const std::string matrices_ = MatricesModel();
  std::vector<PlanRequest> requests_;
};

TEST_F(SharingTest, ShapesAndFallbacksTakeLittleMoreThanOnePlan) {
  uint64_t downloaded = 0;
  std::set<Digest> plans;
  const auto local = LocalSource::Open(CacheOf("b")).value();
  for (const PlanRequest& request : requests_) {
    const FetchedPlan plan = Fetch("a", request);
    downloaded += plan.downloaded_bytes;
    plans.insert(plan.digest);
    EXPECT_EQ(local->GetPlan(request).value().digest, plan.digest);
  }
  EXPECT_EQ(plans.size(), requests_.size());
  for (const uint64_t bytes :
       {downloaded, BytesUnder(CacheOf("a")), BytesUnder(CacheOf("b")), Stats().plan_bytes()}) {
    EXPECT_GT(bytes, kWeightBytes);
    EXPECT_LT(bytes, kWeightBytes * 11 / 10);
  }
  EXPECT_EQ(SegmentBlobs().size(), 3);

  StopServer();
  for (const PlanRequest& request : requests_) {
    const FetchedPlan kept = Client("a")->fetcher().Kept(request.query()).value();
    EXPECT_OK(DecodePlan(Joined(kept.file)));
    EXPECT_EQ(local->GetPlan(request).value().origin, PlanOrigin::kLocalCache);
  }
}

TEST_F(SharingTest, ABundleHasTheWeightsOnceAndGivesEveryPlan) {
  for (size_t i = 0; i < requests_.size(); i += 2) Fetch("a", requests_[i]);
  const std::filesystem::path path = folder_.path() / "bundle";
  ASSERT_OK(BundleCommand(admin_, {}, path));
  EXPECT_LT(file_size(path), kWeightBytes * 11 / 10);

  const auto offline = RemoteSource::Open({.cache = {.bundle = path}}).value();
  for (const PlanRequest& request : requests_) {
    const FetchedPlan bundled = offline->fetcher().Kept(request.query()).value();
    EXPECT_TRUE(Joined(bundled.file) == Joined(Fetch("a", request).file));
  }
}

TEST_F(SharingTest, TheServerKeepsWeightsUntilTheirLastPlanGoes) {
  const FetchedPlan first = Fetch("a", requests_[0]);
  const FetchedPlan second = Fetch("a", requests_[2]);
  EXPECT_EQ(RemovePlan(first).value().freed_bytes(), first.file.size() - kWeightBytes);
  StartServer();
  EXPECT_EQ(Fetch("b", requests_[2]).origin, PlanOrigin::kServerCache);
  EXPECT_EQ((Ask<v1::ListOrphansRequest, v1::Orphans>("").value().orphans_size()), 0);
  EXPECT_EQ(RemovePlan(second).value().freed_bytes(), second.file.size());
  EXPECT_THAT(SegmentBlobs(), testing::IsEmpty());
}

TEST_F(SharingTest, OneCompileRepairsDamagedOrLostWeightsForAllTheirPlans) {
  Fetch("a", requests_[0]);
  Fetch("a", requests_[2]);
  for (const std::string& damaged : {std::string(kMatrixBytes, '?'), std::string()}) {
    const std::string key = SegmentBlobs().at(1);
    ASSERT_OK(Blobs()->Remove(key));
    ASSERT_OK(damaged.empty() ? absl::OkStatus() : Blobs()->Put(key, damaged));
    StartServer();
    const uint64_t compiles = Stats().compiles();
    Fetch("first" + std::to_string(compiles), requests_[0]);
    Fetch("second" + std::to_string(compiles), requests_[2]);
    EXPECT_EQ(Stats().compiles(), compiles + 1);
    EXPECT_EQ(SegmentBlobs().size(), 3);
  }
}

TEST_F(SharingTest, AnExportOpensWholeAndSharesAgain) {
  for (const PlanRequest& request : requests_) Fetch("a", request);
  absl::Status outcome;
  ASSERT_OK(ExportCommand(admin_, CacheOf("export"), outcome));
  UseNewStorage();
  StartServer();
  ASSERT_OK(ImportCommand(admin_, CacheOf("export"), /*is_up_to_date=*/true, outcome));
  EXPECT_OK(outcome);
  EXPECT_EQ(SegmentBlobs().size(), 3);
  EXPECT_EQ(Fetch("b", requests_[4]).origin, PlanOrigin::kServerCache);
}

}  // namespace
}  // namespace kiln
