// The device's side on a bad link: retries, deadlines, resumed and small downloads, and its cache.
#include <set>
#include <thread>

#include "absl/time/clock.h"
#include "client/loading/plan_loader.h"
#include "compiler/compiler.h"
#include "compiler/import/tflite/model_writer.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/files.h"
#include "tests/service/fixture.h"
#include "tests/service/proxy.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMegabyte = 1 << 20;

// A 1x1 convolution for each seed, with 4 * channels^2 bytes of weights.
std::string Layers(const std::vector<uint32_t>& seeds, int64_t channels) {
  tflite::ModelWriter writer;
  int x = writer.Input({1, 2, 2, channels});
  for (const uint32_t seed : seeds) {
    const int weights = writer.RandomFloats({channels, 1, 1, channels}, seed);
    x = writer.Apply("CONV_2D", {x, weights, writer.RandomFloats({channels}, seed)},
                     tflite::fb::CreateConv2DOptions(writer.buffer(), tflite::fb::Padding::SAME, 1,
                                                     1, tflite::fb::Activation::RELU));
  }
  return writer.Finish({x});
}

class ClientTest : public ServiceTest {
 protected:
  void SetUp() override {
    StartServer();
    proxy_.emplace(config_.listen);
    request_.call.first_pause = absl::Milliseconds(1);
  }

  void Publish(const std::string& name, const std::string& model) {
    ASSERT_OK(ServiceTest::Publish(name, model));
    request_.model = *ModelRef::FromName(name);
  }

  // One segment of four megabytes. Returns its plan.
  std::string PublishLargeModel() {
    Publish("large", Layers({1}, 1024));
    return Joined(FetchChecked("direct", request_).file);
  }

  std::shared_ptr<RemoteSource> ThroughProxy(uint64_t cache_bytes = kDefaultCacheBytes) {
    return RemoteSource::Open({{proxy_->address()}, {CacheOf("a"), cache_bytes}}).value();
  }

  static absl::Status Accept(const PlanFile& /*file*/, std::string_view /*check*/,
                             std::string_view /*binaries*/) {
    return absl::OkStatus();
  }

  std::optional<Proxy> proxy_;
};

TEST_F(ClientTest, TriesAsOftenAsItIsTold) {
  proxy_->refusals = 100;
  request_.call.attempts = 3;
  EXPECT_TRUE(absl::IsUnavailable(ThroughProxy()->GetPlan(request_).status()));
  // An attempt fails with its second connection.
  EXPECT_EQ(proxy_->connections, 6);
  proxy_->refusals = 5;
  EXPECT_OK(ThroughProxy()->GetPlan(request_));
}

TEST_F(ClientTest, ARefusalIsNotRetried) {
  request_.model = *ModelRef::FromName("nobody");
  request_.call = {.attempts = 100, .first_pause = absl::Hours(1)};
  EXPECT_TRUE(absl::IsNotFound(ThroughProxy()->GetPlan(request_).status()));
}

TEST_F(ClientTest, ALinkThatKeepsBreakingStillDeliversALargeSegment) {
  const std::string plan = PublishLargeModel();
  proxy_->allowance = 3 * kMegabyte / 2;
  std::vector<uint64_t> progress;
  request_.call.on_progress = [&](uint64_t done, uint64_t total) {
    EXPECT_LE(done, total);
    progress.push_back(done);
  };
  ASSERT_OK_AND_ASSIGN(const FetchedPlan fetched, ThroughProxy()->GetPlan(request_));
  EXPECT_TRUE(Joined(fetched.file) == plan);
  EXPECT_GT(proxy_->connections, 2);
  EXPECT_LE(fetched.downloaded_bytes, plan.size());
  EXPECT_TRUE(std::ranges::is_sorted(progress));
  EXPECT_EQ(progress.back(), fetched.downloaded_bytes);
}

TEST_F(ClientTest, ACancelledDownloadIsContinuedByAnotherClientEvenIfItWasDamaged) {
  const std::string plan = PublishLargeModel();
  for (const bool is_damaged : {false, true}) {
    fs::remove_all(CacheOf("a"));
    std::stop_source cancel;
    PlanRequest cancelled = request_;
    cancelled.call.stop = cancel.get_token();
    cancelled.call.on_progress = [&](uint64_t done, uint64_t) {
      if (done > 2 * kMegabyte) cancel.request_stop();
    };
    EXPECT_TRUE(absl::IsCancelled(ThroughProxy()->GetPlan(cancelled).status()));
    if (is_damaged) FlipLastByte(KeptFiles("a").at(0));

    ASSERT_OK_AND_ASSIGN(const FetchedPlan fetched, ThroughProxy()->GetPlan(request_));
    EXPECT_TRUE(Joined(fetched.file) == plan);
    EXPECT_EQ(fetched.downloaded_bytes < plan.size() - 2 * kMegabyte, !is_damaged);
    EXPECT_EQ(KeptFiles("a").size(), 2) << "the plan and its self-check";
  }
}

TEST_F(ClientTest, ADeadlineEndsAStalledDownloadAndACancellationAPause) {
  PublishLargeModel();
  proxy_->allowance = kMegabyte;
  proxy_->stalls = true;
  request_.call.deadline = absl::Now() + absl::Milliseconds(500);
  EXPECT_TRUE(absl::IsDeadlineExceeded(ThroughProxy()->GetPlan(request_).status()));

  proxy_->refusals = 1000;
  std::stop_source cancel;
  request_.call = {.stop = cancel.get_token(), .attempts = 1000, .first_pause = absl::Hours(1)};
  const std::jthread canceller([&] {
    while (proxy_->refusals == 1000) std::this_thread::yield();
    cancel.request_stop();
  });
  EXPECT_TRUE(absl::IsCancelled(ThroughProxy()->GetPlan(request_).status()));
}

TEST_F(ClientTest, AnUpdateDownloadsOnlyTheLayerThatChangedAndTheHead) {
  constexpr int64_t kChannels = 256;
  Publish("net:v1", Layers({1, 2, 3, 4, 5, 6, 7, 8}, kChannels));
  ASSERT_OK(ThroughProxy()->GetPlan(request_));
  uint32_t seed = 8;
  for (const char* name : {"net:v1", "net:v2"}) {
    Publish(name, Layers({1, 2, 3, ++seed, 5, 6, 7, 8}, kChannels));
    FetchChecked(name, request_);
    proxy_->bytes_down = 0;
    ASSERT_OK_AND_ASSIGN(const FetchedPlan update, ThroughProxy()->GetPlan(request_));
    const uint64_t needed =
        ListSegments(Joined(update.file))->front().size + 4 * (kChannels * kChannels + kChannels);
    EXPECT_GE(update.downloaded_bytes, needed);
    EXPECT_LE(proxy_->bytes_down, needed + Joined(update.file).size() / 100);
    EXPECT_TRUE(Joined(update.file) == Joined(Fetch(name, request_).file));
  }
}

TEST_F(ClientTest, TheCacheDropsWhatWasUsedLeastRecently) {
  const auto request = [](uint32_t seed) { return RequestFor(Layers({seed}, 256)); };
  auto source = ThroughProxy(/*cache_bytes=*/700'000);
  ASSERT_OK(source->GetPlan(request(1)));
  ASSERT_OK(source->GetPlan(request(2)));
  for (const fs::path& file : KeptFiles("a"))
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  EXPECT_TRUE(source->fetcher().Kept(request(1).query()));
  ASSERT_OK(source->GetPlan(request(3)));
  EXPECT_TRUE(source->fetcher().Kept(request(1).query()) &&
              source->fetcher().Kept(request(3).query()));
  EXPECT_FALSE(source->fetcher().Kept(request(2).query()));

  source.reset();
  ASSERT_OK(RemoteSource::Open({{config_.listen}, {CacheOf("a"), 1}}).value()->GetPlan(request(4)));
  EXPECT_EQ(KeptFiles("a").size(), 1) << "the newest stays, however large";
}

TEST_F(ClientTest, ClientsThatShareAFolderAllGetThePlan) {
  const std::string plan = PublishLargeModel();
  std::vector<std::jthread> clients;
  for (int i = 0; i < 4; ++i)
    clients.emplace_back([&] { EXPECT_TRUE(Joined(Fetch("a", request_).file) == plan); });
  clients.clear();
  EXPECT_EQ(KeptFiles("a").size(), 2);
}

TEST_F(ClientTest, ALoaderStartsFromItsCacheAndRefreshesInTheBackground) {
  Publish("net", SmallModel(1));
  PlanLoader loader(ThroughProxy(), {});
  Refresher& background = loader.refresher();
  const auto load = [&](Freshness freshness) {
    return loader.Load(request_, freshness, Accept).value().version;
  };
  EXPECT_EQ(load(Freshness::kKeptFirst), 1);
  ASSERT_OK(background.Await(absl::InfiniteDuration()));
  Publish("net", SmallModel(2));
  proxy_->stalls = true;
  proxy_->allowance = 0;
  // The relay learns of that when its wait ends.
  absl::SleepFor(absl::Milliseconds(50));
  EXPECT_EQ(load(Freshness::kKeptFirst), 1);
  EXPECT_TRUE(absl::IsDeadlineExceeded(background.Await(absl::ZeroDuration()).status()));

  proxy_->allowance = INT64_MAX;
  EXPECT_TRUE(background.Await(absl::InfiniteDuration()).value());
  EXPECT_TRUE(loader.Switch(*ModelName::Parse("net")));
  EXPECT_EQ(load(Freshness::kKeptFirst), 2);
  EXPECT_FALSE(background.Await(absl::InfiniteDuration()).value());

  Publish("net", SmallModel(3));
  EXPECT_EQ(load(Freshness::kLatest), 3);
  StopServer();
  EXPECT_EQ(load(Freshness::kKeptFirst), 3);
  EXPECT_ERROR(background.Await(absl::InfiniteDuration()), proxy_->address());
}

TEST_F(ClientTest, DestroyingALoaderEndsItsRefresh) {
  Publish("net", model_);
  ASSERT_OK(PlanLoader(ThroughProxy(), {}).Load(request_, Freshness::kKeptFirst, Accept));
  proxy_->refusals = 1000;
  request_.call = {.attempts = 1000, .first_pause = absl::Hours(1)};
  EXPECT_OK(PlanLoader(ThroughProxy(), {}).Load(request_, Freshness::kKeptFirst, Accept));
}

TEST_F(ClientTest, AKernelWithASmallerGroupLimitLeadsToAPlanThatFitsEvenOffline) {
  const auto load_small_groups = [](const PlanFile& file, std::string_view, std::string_view) {
    const Plan plan = file.Decode().value();
    const auto fits = [](const GPUOperation& operation) { return operation.work_group[0] <= 24; };
    return std::ranges::all_of(plan.operations, fits) ? absl::OkStatus()
                                                      : GroupLimitError("too many threads", 24);
  };
  Publish("net", model_);
  for (const bool is_online : {true, false}) {
    if (!is_online) StopServer();
    ASSERT_OK_AND_ASSIGN(
        const LoadedPlan loaded,
        PlanLoader(ThroughProxy(), {}).Load(request_, Freshness::kKeptFirst, load_small_groups));
    EXPECT_EQ(loaded.choice, PlanChoice::kOffered);
    EXPECT_EQ(loaded.plan.file.Decode().value().target.limits.group_size, 16);
  }
}

TEST_F(ClientTest, EveryInferenceOptionReachesTheCompilerAndTheKey) {
  const std::vector<InferenceOptions> all = {{},
                                             {.storage = StorageType::kTexture},
                                             {.usage = Usage::kFastSingleAnswer},
                                             {.priorities = {Priority::kLatency}},
                                             {.input_formats = {{"0", {.scale = {0.1F}}}}},
                                             {.output_formats = {{"0", {ObjectType::kClBuffer}}}}};
  std::set<std::string> plans;
  for (const InferenceOptions& options : all) {
    request_.options.inference = options;
    const FetchedPlan plan = Fetch("a", request_);
    EXPECT_EQ(plan.origin, PlanOrigin::kCompiled);
    EXPECT_TRUE(Joined(plan.file) == Compile(model_, request_.gpu, {.inference = options}).value());
    plans.insert(Joined(plan.file));
  }
  EXPECT_EQ(plans.size(), all.size());
}

}  // namespace
}  // namespace kiln
