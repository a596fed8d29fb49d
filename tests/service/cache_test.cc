#include <set>
#include <thread>

#include "compiler/compiler.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

using CacheTest = ServiceTest;

TEST_F(CacheTest, AHitGivesTheBytesThatTheCompilerGives) {
  const FetchedPlan first = Fetch("a", request_);
  const FetchedPlan second = Fetch("b", request_);
  const FetchedPlan again = Fetch("a", request_);
  EXPECT_EQ(first.origin, PlanOrigin::kCompiled);
  EXPECT_EQ(second.origin, PlanOrigin::kServerCache);
  EXPECT_EQ(again.origin, PlanOrigin::kLocalCache);
  EXPECT_EQ(again.downloaded_bytes, 0);
  EXPECT_OK(again.warning);

  ASSERT_OK_AND_ASSIGN(const std::string compiled, Compile(model_, request_.gpu, {}));
  for (const FetchedPlan& plan : {first, second, again}) EXPECT_TRUE(Joined(plan.file) == compiled);
  EXPECT_EQ(Stats().compiles(), 1);
  EXPECT_EQ(Stats().hits(), 2);
}

TEST_F(CacheTest, SurvivesARestart) {
  const FetchedPlan before = Fetch("a", request_);
  StartServer();
  const FetchedPlan after = Fetch("b", request_);
  EXPECT_EQ(after.origin, PlanOrigin::kServerCache);
  EXPECT_TRUE(Joined(after.file) == Joined(before.file));
  EXPECT_EQ(Stats().compiles(), 1);
}

TEST_F(CacheTest, OtherWeightsOptionsOrDevicesMiss) {
  std::vector<PlanRequest> requests(7, request_);
  requests[1] = RequestFor(SmallModel(1));
  requests[2].options.inference.precision = Precision::kF16;
  requests[3].options.outputs = {"t3"};
  requests[4].gpu.name = "Anvil";
  requests[5].gpu.backend = Backend::kOpenGl;
  requests[6].gpu.limits.group_size = 64;
  std::set<std::string> files;
  for (const PlanRequest& request : requests) {
    const FetchedPlan plan = Fetch("a", request);
    EXPECT_EQ(plan.origin, PlanOrigin::kCompiled);
    files.insert(Joined(plan.file));
  }
  EXPECT_EQ(files.size(), requests.size());
}

TEST_F(CacheTest, AnotherDriverHits) {
  Fetch("a", request_);
  request_.gpu.driver = {"2.0"};
  EXPECT_EQ(Fetch("b", request_).origin, PlanOrigin::kServerCache);
}

TEST_F(CacheTest, EqualRequestsAtOnceCompileOnce) {
  // Wide enough to be slow, and to take several chunks each way.
  const std::string model = SmallModel(0, 256);
  ASSERT_GT(model.size(), 2 * kChunkBytes);
  ASSERT_OK(Publish("wide", model));
  const PlanRequest request = RequestFor(model);
  std::vector<std::string> files(16);
  {
    std::vector<std::jthread> devices;
    for (size_t i = 0; i < files.size(); ++i) {
      devices.emplace_back(
          [&, i] { files[i] = Joined(Fetch(std::to_string(i % 4), request).file); });
    }
  }
  EXPECT_EQ(std::ranges::count(files, files[0]), files.size());
  EXPECT_OK(DecodePlan(files[0]));
  EXPECT_EQ(Stats().compiles(), 1);
}

TEST_F(CacheTest, AModelIsUploadedOnlyIfTheServerLacksIt) {
  Fetch("a", request_);
  const std::string blob = BlobOf(model_);
  config_.rpc.upload_bytes = 1;
  StartServer();
  request_.options.inference.precision = Precision::kF16;
  EXPECT_EQ(Fetch("b", request_).origin, PlanOrigin::kCompiled);
  ASSERT_OK(Publish("net", model_));
  EXPECT_EQ(BlobOf(model_), blob);
  EXPECT_ERROR(Publish("other", SmallModel(1)), "exceeds the server's limit");
}

TEST_F(CacheTest, EvictionKeepsTheLimitAndSparesPublishedModels) {
  ASSERT_OK(Publish("net", model_));
  request_.model = *ModelRef::FromName("net");
  const FetchedPlan first = FetchChecked("a", request_);
  config_.cache_limit_bytes = 2 * (Joined(first.file).size() + model_.size());
  StartServer();
  for (uint32_t seed = 1; seed < 5; ++seed) Fetch("a", RequestFor(SmallModel(seed)));
  EXPECT_GT(Collect("dry_run: true").value().files(), 0);
  EXPECT_EQ(Stats().plans(), 5);
  ASSERT_OK(Collect());

  const v1::Stats stats = Stats();
  EXPECT_GT(stats.evictions(), 0);
  EXPECT_LE(stats.plan_bytes() + stats.model_bytes() - model_.size(), stats.cache_limit_bytes());
  // And the published model's self-check.
  EXPECT_EQ(Blobs()->List().value().size(), stats.plans() + stats.models() + 1);
  const FetchedPlan again = Fetch("b", request_);
  EXPECT_EQ(again.origin, PlanOrigin::kServerCache);
  ASSERT_OK(Collect("cache_bytes: 0"));
  const FetchedPlan anew = Fetch("c", request_);
  EXPECT_EQ(anew.origin, PlanOrigin::kCompiled);
  EXPECT_TRUE(Joined(anew.file) == Joined(first.file));
}

TEST_F(CacheTest, ClassesThatADeviceMakesUpEvictOnlyEachOther) {
  RemoteOptions options = {{config_.listen}};
  options.server.token =
      Ask<v1::CreateTokenRequest, v1::NewToken>("name: 'fleet' role: 'device'").value().token();
  const auto origin = [&](const std::string& gpu, const std::string& model) {
    PlanRequest request = RequestFor(model);
    request.gpu.name = gpu;
    return RemoteSource::Open(options).value()->GetPlan(request).value().origin;
  };
  ASSERT_OK(Publish("net", model_));
  origin("Real", model_);
  const uint64_t plan_bytes = Stats().plan_bytes();
  for (int i = 0; i < 6; ++i) origin(absl::StrCat("Made up ", i), model_);
  // These two come after the flood: a new version for the known class, and an admin's new class.
  ASSERT_OK(Publish("net", SmallModel(1)));
  origin("Real", SmallModel(1));
  request_.gpu.name = "Warmed";
  FetchChecked("admin", request_);
  for (int i = 0; i < 6; ++i) origin(absl::StrCat("Made up ", i), model_);

  const uint64_t limit = Stats().cache_bytes() - 5 * plan_bytes;
  ASSERT_OK(Collect(absl::StrCat("cache_bytes: ", limit)));
  EXPECT_LE(Stats().cache_bytes(), limit);
  EXPECT_EQ(origin("Real", model_), PlanOrigin::kServerCache);
  EXPECT_EQ(origin("Real", SmallModel(1)), PlanOrigin::kServerCache);
  EXPECT_EQ(origin("Warmed", model_), PlanOrigin::kServerCache);
  EXPECT_EQ(origin("Made up 5", model_), PlanOrigin::kCompiled);
}

TEST_F(CacheTest, AFloodThatIsTooFreshToEvictCostsNoOlderPlan) {
  ASSERT_OK(Publish("net", model_));
  FetchChecked("a", request_);
  const uint64_t limit = Stats().cache_bytes();
  ASSERT_OK(Database(Catalog()).Change(
      [](Sql& sql) { sql.Run("UPDATE files SET last_used = $1", absl::Now() - absl::Hours(2)); }));
  PlanRequest other = request_;
  other.gpu.name = "Made up";
  Fetch("a", other);
  ASSERT_OK(
      Ask<v1::CollectGarbageRequest>(absl::StrCat("spare_seconds: 3600 cache_bytes: ", limit)));
  EXPECT_EQ(Fetch("b", request_).origin, PlanOrigin::kServerCache);
}

TEST_F(CacheTest, APlanLargerThanTheLimitIsServed) {
  config_.cache_limit_bytes = 1;
  StartServer();
  EXPECT_OK(Fetch("a", request_).file.Decode());
}

TEST_F(CacheTest, ANameFollowsWhatIsPublished) {
  PlanRequest named = request_;
  named.model = *ModelRef::FromName("net:v1");
  EXPECT_ERROR(Client("a")->GetPlan(named), "no model is published as net:v1");
  ASSERT_OK(Publish("net:v1", model_));
  EXPECT_TRUE(Joined(Fetch("a", named).file) == Joined(Fetch("b", request_).file));
  ASSERT_OK(Publish("net:v1", SmallModel(1)));
  EXPECT_TRUE(Joined(Fetch("a", named).file) == Joined(Fetch("b", RequestFor(SmallModel(1))).file));

  ASSERT_OK(Ask<v1::RemoveNameRequest>("name: 'net:v1'"));
  EXPECT_ERROR(Client("a")->GetPlan(named), "no model is published");
}

TEST_F(CacheTest, BadModelsAreRefusedAndNotKept) {
  for (const std::string& bad : {std::string(), std::string("text"), model_.substr(0, 100)}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Publish("bad", bad).status()));
    EXPECT_TRUE(absl::IsInvalidArgument(Client("a")->GetPlan(RequestFor(bad)).status()));
  }
  EXPECT_EQ(Stats().models(), 0);
  request_.options.outputs = {"nowhere"};
  EXPECT_ERROR(Client("a")->GetPlan(request_), "nowhere");
}

}  // namespace
}  // namespace kiln
