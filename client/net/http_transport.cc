#include "client/net/http_transport.h"

#include <algorithm>
#include <atomic>
#include <deque>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "client/net/curl_stack.h"
#include "plan_format/protocol/address.h"
#include "plan_format/protocol/http.h"
#include "plan_format/service/service.pb.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr int kWholeAnswer = 200;
constexpr int kPartialAnswer = 206;
constexpr size_t kLongestFailure = 1 << 20;
constexpr size_t kLongestResponse = 64 << 20;
// HTTP has no pings, so only time tells a dead server from one that compiles.
constexpr absl::Duration kLongestCompile = absl::Minutes(20);
constexpr absl::Duration kLongestSilence = absl::Seconds(25);

// Returns it without a last slash.
absl::StatusOr<std::string> CheckUrl(const std::string& url, const ServerOptions& server) {
  absl::string_view rest = url;
  const bool has_tls = absl::ConsumePrefix(&rest, "https://");
  const bool is_http = has_tls || absl::ConsumePrefix(&rest, "http://");
  const std::string host(rest.substr(0, rest.find('/')));
  absl::StatusOr<Address> address = Address::Parse(host);
  if (!address.ok()) address = Address::Parse(host + ":0");
  if (!is_http || !address.ok() || !std::ranges::all_of(url, absl::ascii_isgraph) ||
      url.find_first_of("?#,") != std::string::npos) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", absl::CHexEscape(url), "' is not one URL such as https://HOST:PORT/PATH"));
  }
  if (server.UsesTls(*address) && !has_tls) {
    return absl::InvalidArgumentError(
        url + " has no TLS, which is for loopback or `insecure`, without any option of TLS");
  }
  return std::string(absl::StripSuffix(url, "/"));
}

// The parts of a file that are still to come, in order.
class WantedRanges {
 public:
  explicit WantedRanges(const v1::ReadFileRequest& request) {
    for (const v1::Range& range : request.ranges()) {
      if (range.size() > 0) ranges_.push_back({range.offset(), range.offset() + range.size()});
    }
  }

  bool empty() const { return ranges_.empty(); }
  uint64_t start() const { return ranges_.front().start; }
  std::string Header() const {
    return absl::StrCat("Range: bytes=", start(), "-", ranges_.front().end - 1);
  }

  // Passes on what is wanted of the bytes at that position.
  absl::Status Take(uint64_t position, std::string_view bytes, const ByteSink& receive) {
    while (!empty() && start() >= position && start() - position < bytes.size()) {
      Range& next = ranges_.front();
      const std::string_view part = bytes.substr(next.start - position, next.end - next.start);
      KILN_RETURN_IF_ERROR(receive(part));
      next.start += part.size();
      if (next.start == next.end) ranges_.pop_front();
    }
    return absl::OkStatus();
  }

 private:
  struct Range {
    uint64_t start, end;
  };

  std::deque<Range> ranges_;
};

class HttpTransport final : public Transport {
 public:
  explicit HttpTransport(ServerOptions server) : server_(std::move(server)) {}

  bool DistrustCopies() override { return takes_copies_.exchange(false); }

  absl::StatusOr<std::string> Send(const Message& request, std::string_view /*file*/,
                                   const CallOptions& call) override {
    const auto* method =
        std::ranges::find(kHttpMethods, request.GetTypeName(), &HttpMethod::request_type);
    if (method == kHttpMethods.end()) return NotCarried();
    HttpCall post = ToServer(absl::StrCat(kHttpMethodsPath, method->name));
    post.method = "POST";
    post.headers.emplace_back("Content-Type: application/x-protobuf");
    post.body = request.SerializeAsString();
    const bool may_compile = dynamic_cast<const v1::GetPlanRequest*>(&request) != nullptr &&
                             call.connect_patience == absl::InfiniteDuration();
    std::string response;
    KILN_RETURN_IF_ERROR(Perform(
        std::move(post), call, may_compile ? kLongestCompile : kLongestSilence,
        [&](int /*status*/, std::string_view piece) {
          response += piece;
          return response.size() > kLongestResponse ? absl::DataLossError("the answer is too long")
                                                    : absl::OkStatus();
        }));
    return response;
  }

  absl::Status Download(const Message& request, const CallOptions& call,
                        const ByteSink& receive) override {
    const auto* read = dynamic_cast<const v1::ReadFileRequest*>(&request);
    if (read == nullptr) return NotCarried();
    KILN_RETURN_IF_ERROR(Digest::FromHex(read->file()).status());
    if (takes_copies_) {
      bool has_begun = false;
      absl::Status status = Get({.url = absl::StrCat(server_.files_url, "/", read->file())}, *read,
                                call, [&](std::string_view piece) {
                                  has_begun |= !piece.empty();
                                  return receive(piece);
                                });
      if (status.ok() || has_begun) return status;
    }
    return Get(ToServer(kHttpFilesPath + read->file()), *read, call, receive);
  }

 private:
  using Receive = std::function<absl::Status(int status, std::string_view piece)>;

  static absl::Status NotCarried() {
    return absl::UnimplementedError(
        "a URL serves only published names to devices; give the server's HOST:PORT for this");
  }

  HttpCall ToServer(const std::string& path) const {
    HttpCall http = {.url = server_.address + path};
    if (!server_.token.empty()) http.headers.push_back("Authorization: Bearer " + server_.token);
    return http;
  }

  absl::Status Get(HttpCall get, const v1::ReadFileRequest& read, const CallOptions& call,
                   const ByteSink& receive) const {
    get.headers.emplace_back("Accept-Encoding: identity");
    if (read.ranges().empty()) {
      return Perform(std::move(get), call, kLongestSilence,
                     [&](int /*status*/, std::string_view piece) { return receive(piece); });
    }
    // One range at a time, since buckets take no more. A cache may answer with the whole file.
    for (WantedRanges wanted(read); !wanted.empty();) {
      HttpCall part = get;
      part.headers.push_back(wanted.Header());
      const uint64_t start = wanted.start();
      uint64_t received = 0;
      const absl::Status status =
          Perform(std::move(part), call, kLongestSilence, [&](int answer, std::string_view piece) {
            if (wanted.empty() && !piece.empty())
              return absl::CancelledError("the rest is unwanted");
            const uint64_t position = (answer == kPartialAnswer ? start : 0) + received;
            received += piece.size();
            return wanted.Take(position, piece, receive);
          });
      if (wanted.empty()) break;
      KILN_RETURN_IF_ERROR(status);
      if (wanted.start() == start) return absl::UnavailableError(get.url + " is cut short");
    }
    return absl::OkStatus();
  }

  // `receive` gets only the body of a success.
  absl::Status Perform(HttpCall http, const CallOptions& call, absl::Duration silence,
                       const Receive& receive) const {
    KILN_RETURN_IF_ERROR(call.Check());
    std::atomic<int64_t> last_heard = absl::GetCurrentTimeNanos();
    const auto is_silent = [&] { return absl::Now() - absl::FromUnixNanos(last_heard) > silence; };
    int status = 0;
    const auto has_succeeded = [&] { return status == kWholeAnswer || status == kPartialAnswer; };
    std::string failure;
    absl::Status taking;
    http.connect_seconds =
        absl::ToDoubleSeconds(std::min(call.connect_patience, server_.connect_timeout));
    http.is_wanted = [&] { return call.Check().ok() && !is_silent(); };
    http.receive = [&](int answer, std::string_view piece) {
      status = answer;
      if (has_succeeded() && taking.ok()) taking = receive(status, piece);
      if (!has_succeeded()) failure += piece.substr(0, kLongestFailure - failure.size());
      last_heard = absl::GetCurrentTimeNanos();
      return taking.ok() && failure.size() < kLongestFailure && call.Check().ok();
    };
    const absl::Status sending = server_.http(http);
    KILN_RETURN_IF_ERROR(taking);
    if (sending.ok() && has_succeeded()) return absl::OkStatus();
    KILN_RETURN_IF_ERROR(call.Check());
    absl::Status error =
        absl::UnavailableError(is_silent() ? "no answer within " + absl::FormatDuration(silence)
                                           : std::string(sending.message()));
    if (sending.ok()) error = FailureFromHttp(status, failure);
    if (!absl::IsUnavailable(error)) return error;
    return Annotate(error, "the server at " + server_.address + " is unavailable");
  }

  const ServerOptions server_;
  std::atomic<bool> takes_copies_ = !server_.files_url.empty();
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> OpenHttpTransport(ServerOptions server) {
  KILN_ASSIGN_OR_RETURN(server.address, CheckUrl(server.address, server));
  if (!server.files_url.empty()) {
    KILN_ASSIGN_OR_RETURN(server.files_url, CheckUrl(server.files_url, server));
  }
  if (!server.http) {
    KILN_ASSIGN_OR_RETURN(server.http, OpenCurlStack(server));
  } else if (!server.authority.empty() || !server.certificate.empty()) {
    return absl::InvalidArgumentError("the app's HTTP stack is what takes the files of TLS");
  }
  return std::make_unique<HttpTransport>(std::move(server));
}

}  // namespace kiln
