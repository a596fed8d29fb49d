#include "plan_format/protocol/http.h"

#include <gmock/gmock.h>

#include <latch>
#include <stop_token>
#include <thread>

#include "absl/strings/match.h"
#include "client/net/curl_stack.h"
#include "server/rpc/http_listener.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

class HttpTest : public ServiceTest {
 protected:
  void SetUp() override {
    config_.http = "127.0.0.1:0";
    config_.rpc.insecure = false;
    StartServer();
    ASSERT_OK(Publish("net", model_));
    request_.model = *ModelRef::FromName("net");
    plan_ = Joined(FetchChecked("grpc", request_).file);
    options_ = {.address = "http://" + server_->http_address(), .token = TokenFor("device")};
    read_.set_file(Digest::Of(plan_).Hex());
  }

  std::string TokenFor(const std::string& role) {
    return Ask<v1::CreateTokenRequest, v1::NewToken>("name: '" + role + "' role: '" + role + "'")
        .value()
        .token();
  }

  absl::StatusOr<FetchedPlan> FetchOverHttp(const std::string& device) {
    KILN_ASSIGN_OR_RETURN(const auto source, RemoteSource::Open({options_, {CacheOf(device)}}));
    return source->GetPlan(request_);
  }

  // The status and the body.
  std::pair<int, std::string> GetRange(const std::string& range) {
    std::pair<int, std::string> answer;
    EXPECT_OK(curl_({.url = options_.address + kHttpFilesPath + read_.file(),
                     .headers = {"Authorization: Bearer " + options_.token, "Range: " + range},
                     .receive =
                         [&](int status, std::string_view piece) {
                           answer = {status, answer.second.append(piece)};
                           return true;
                         },
                     .is_wanted = [] { return true; }}));
    return answer;
  }

  const HttpStack curl_ = OpenCurlStack({}).value();
  ServerOptions options_;
  std::string plan_;
  v1::ReadFileRequest read_;
};

TEST_F(HttpTest, ADeviceGetsWhatGrpcGivesAndKeepsItThroughAnOutage) {
  ASSERT_OK_AND_ASSIGN(const FetchedPlan fetched, FetchOverHttp("phone"));
  EXPECT_TRUE(Joined(fetched.file) == plan_);
  EXPECT_FALSE(fetched.self_check.empty());
  StopServer();
  ASSERT_OK_AND_ASSIGN(const FetchedPlan kept, FetchOverHttp("phone"));
  EXPECT_ERROR(kept.warning, options_.address + " is unavailable");
}

TEST_F(HttpTest, EveryCallerNeedsATokenAndIsOnlyADevice) {
  options_.token = TokenFor("admin");
  const Connection admin = Connection::Open(options_).value();
  EXPECT_ERROR(admin.ReadFile(Digest::Of(model_).Hex()), "only an admin");
  EXPECT_ERROR(admin.Ask(v1::GetStatsRequest()), "HOST:PORT");
  for (const char* token : {"", "unknown"}) {
    options_.token = token;
    EXPECT_TRUE(absl::IsUnauthenticated(FetchOverHttp("phone").status()));
    EXPECT_EQ(GetRange("bytes=0-").first, 401);
  }
}

TEST_F(HttpTest, RepeatedRevalidationsAreCountedAndSeeEveryChangeAtOnce) {
  const auto revalidate = [&] {
    for (int i = 0; i < 3; ++i)
      EXPECT_EQ(FetchOverHttp("phone").value().origin, PlanOrigin::kLocalCache);
  };
  ASSERT_OK(FetchOverHttp("phone"));
  const uint64_t hits = Stats().hits();
  revalidate();
  EXPECT_EQ(Stats().hits(), hits + 3);

  ASSERT_OK((Ask<v1::RemovePlanRequest, v1::Removal>("plan: '" + read_.file() + "'")));
  EXPECT_EQ(FetchOverHttp("phone").value().origin, PlanOrigin::kCompiled);
  revalidate();
  const std::string offer = FetchOverHttp("phone").value().offer;
  ASSERT_OK((Ask<v1::AddKeyRequest, v1::Keys>("")));
  // Another device has made the new offer hot.
  ASSERT_OK(FetchOverHttp("tablet"));
  EXPECT_NE(FetchOverHttp("phone").value().offer, offer);
}

TEST_F(HttpTest, ARevokedTokenEndsItsRevalidationsAtOnce) {
  for (int i = 0; i < 3; ++i) ASSERT_OK(FetchOverHttp("phone").value().warning);
  ASSERT_OK(Ask<v1::RevokeTokenRequest>("name: 'device'"));
  const absl::StatusOr<FetchedPlan> fetched = FetchOverHttp("phone");
  EXPECT_ERROR(fetched.ok() ? fetched->warning : fetched.status(), "unknown or revoked");
}

TEST(HttpListenerTest, AHandlerOrAReaderThatWaitsHoldsUpNoOtherCall) {
  std::latch both_wait(2), may_go_on(1);
  const auto wait = [&] {
    both_wait.count_down();
    may_go_on.wait();
  };
  const auto handle = [&](const HttpRequest& request) {
    if (request.path == "/handler") wait();
    HttpResponse response = HttpResponse::Of(200, "text/plain", request.path);
    if (request.path != "/reader") return response;
    response.size = request.path.size();
    response.read = [&](uint64_t, uint64_t, bool may_wait) {
      if (may_wait) wait();
      return SharedBytes(std::string(may_wait ? "/reader" : ""));
    };
    return response;
  };
  ASSERT_OK_AND_ASSIGN(const auto listener, HttpListener::Start({"127.0.0.1", 0}, {}, handle));
  const auto expect_echo = [&](const std::string& path) {
    std::string body;
    EXPECT_OK(OpenCurlStack({}).value()({.url = "http://" + listener->address().ToString() + path,
                                         .receive =
                                             [&](int, std::string_view piece) {
                                               body.append(piece);
                                               return true;
                                             },
                                         .is_wanted = [] { return true; }}));
    EXPECT_EQ(body, path);
  };
  const std::jthread first(expect_echo, "/handler"), second(expect_echo, "/reader");
  both_wait.wait();
  expect_echo("/other");
  may_go_on.count_down();
}

TEST_F(HttpTest, RangesFollowTheStandard) {
  const std::string size = std::to_string(plan_.size());
  EXPECT_EQ(GetRange("bytes=4-7"), std::pair(206, std::string("KPLN")));
  EXPECT_EQ(GetRange("bytes=-3"), std::pair(206, plan_.substr(plan_.size() - 3)));
  EXPECT_TRUE(GetRange("bytes=9-") == std::pair(206, plan_.substr(9)));
  EXPECT_TRUE(GetRange("bytes=9-18446744073709551615") == std::pair(206, plan_.substr(9)));
  for (const char* ignored : {"bytes=7-4", "bytes=0-1,4-5", "bytes=-", "lines=1-2"})
    EXPECT_TRUE(GetRange(ignored) == std::pair(200, plan_)) << ignored;
  EXPECT_EQ(GetRange("bytes=" + size + "-").first, 416);
  EXPECT_EQ(GetRange("bytes=-0").first, 416);
}

TEST_F(HttpTest, RangesArriveWhetherOrNotACacheHonoursThem) {
  ParseText("file: '" + read_.file() + "' ranges {offset: 4 size: 4} ranges {offset: 90 size: 700}",
            read_);
  for (const bool honours : {true, false}) {
    int calls = 0;
    options_.http = [&](HttpCall call) {
      ++calls;
      if (!honours)
        std::erase_if(call.headers, [](const auto& line) { return line.starts_with("Range"); });
      return curl_(call);
    };
    EXPECT_EQ(Connection::Open(options_)->DownloadAll(read_).value(),
              "KPLN" + plan_.substr(90, 700));
    EXPECT_EQ(calls, honours ? 2 : 1);
  }
}

TEST_F(HttpTest, ABucketIsAskedFirstAndNeverSeesTheToken) {
  options_.files_url = "https://bucket.example/files/";
  int from_server = 0;
  options_.http = [&](const HttpCall& call) {
    if (call.url.starts_with(options_.address)) {
      from_server += absl::StrContains(call.url, kHttpFilesPath) ? 1 : 0;
      return curl_(call);
    }
    EXPECT_THAT(call.headers, testing::Each(testing::Not(testing::HasSubstr(options_.token))));
    const bool has_it = call.url == options_.files_url + read_.file();
    call.receive(has_it ? 200 : 403, has_it ? plan_ : "<Error/>");
    return absl::OkStatus();
  };
  ASSERT_OK_AND_ASSIGN(const FetchedPlan fetched, FetchOverHttp("phone"));
  EXPECT_TRUE(Joined(fetched.file) == plan_);
  EXPECT_EQ(from_server, 1) << "the self-check";
}

TEST_F(HttpTest, ABucketThatAnswersWronglyIsPassedOver) {
  options_.files_url = "https://bucket.example";
  request_.call.attempts = 2;
  for (const size_t size : {size_t{20}, 2 * plan_.size()}) {
    options_.http = [&](const HttpCall& call) {
      if (call.url.starts_with(options_.address)) return curl_(call);
      call.receive(200, std::string(size, '?'));
      return absl::OkStatus();
    };
    ASSERT_OK_AND_ASSIGN(const FetchedPlan fetched, FetchOverHttp(std::to_string(size)));
    EXPECT_TRUE(Joined(fetched.file) == plan_);
    EXPECT_FALSE(fetched.self_check.empty());
  }
}

TEST_F(HttpTest, ACutDownloadGoesOnFromItsLastByte) {
  std::vector<std::string> ranges;
  options_.http = [&](HttpCall call) {
    if (!call.url.ends_with(read_.file())) return curl_(call);
    ranges.push_back(call.headers.back());
    if (ranges.size() > 1) return curl_(call);
    call.receive(206, plan_.substr(0, 100));
    return absl::UnavailableError("the link is down");
  };
  ASSERT_OK_AND_ASSIGN(const FetchedPlan fetched, FetchOverHttp("phone"));
  EXPECT_TRUE(Joined(fetched.file) == plan_);
  EXPECT_THAT(ranges, testing::ElementsAre(testing::HasSubstr("=0-"), testing::HasSubstr("=100-")));
}

TEST_F(HttpTest, ACancellationReachesTheStack) {
  std::stop_source stop;
  request_.call.stop = stop.get_token();
  options_.http = [&](const HttpCall& call) {
    EXPECT_TRUE(call.is_wanted());
    stop.request_stop();
    EXPECT_FALSE(call.is_wanted());
    return absl::UnknownError("given up");
  };
  EXPECT_TRUE(absl::IsCancelled(FetchOverHttp("phone").status()));
}

TEST(HttpOptions, ATokenNeverTravelsInTheClearUnasked) {
  EXPECT_ERROR(Connection::Open({"http://kiln.example"}), "has no TLS");
  EXPECT_ERROR(Connection::Open({.address = "http://127.0.0.1:1", .tls = true}), "has no TLS");
  EXPECT_OK(Connection::Open({.address = "http://kiln.example", .insecure = true}));
  EXPECT_OK(Connection::Open({"https://[::1]/kiln/"}));
  for (const char* bad : {"ftp://a", "https://", "http://127.0.0.1@kiln.example", "https://a/b c",
                          "https://a,https://b", "https://a/?b"}) {
    EXPECT_ERROR(Connection::Open({bad}), "is not one URL");
  }
}

}  // namespace
}  // namespace kiln
