#include "server/rpc/http_routes.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "plan_format/protocol/http.h"
#include "plan_format/protocol/overload.h"
#include "server/rpc/posted_call.h"

namespace kiln {
namespace {

constexpr int kOk = 200;
constexpr int kPartialContent = 206;
constexpr int kNotFound = 404;
constexpr int kUnavailable = 503;

HttpResponse Refusal(const absl::Status& failure) {
  HttpResponse response =
      HttpResponse::Of(HttpStatusOf(failure), "text/plain; charset=utf-8", HttpBodyOf(failure));
  if (absl::IsUnauthenticated(failure)) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (const std::optional<absl::Duration> wait = RetryAfterOf(failure))
    response.headers.emplace_back("Retry-After", absl::StrCat(absl::ToInt64Seconds(*wait) + 1));
  return response;
}

struct ByteRange {
  uint64_t start = 0;
  uint64_t end = 0;
};

// As RFC 9110 allows, anything but one range of bytes is ignored. An empty one lies past the file.
std::optional<ByteRange> ParseRange(absl::string_view header, uint64_t size) {
  if (!absl::ConsumePrefix(&header, "bytes=")) return std::nullopt;
  const std::vector<absl::string_view> bounds = absl::StrSplit(header, '-');
  uint64_t first = 0, last = UINT64_MAX;
  if (bounds.size() != 2 || (!bounds[1].empty() && !absl::SimpleAtoi(bounds[1], &last)))
    return std::nullopt;
  if (bounds[0].empty() && !bounds[1].empty()) return ByteRange{size - std::min(last, size), size};
  if (!absl::SimpleAtoi(bounds[0], &first) || first > last) return std::nullopt;
  return ByteRange{std::min(first, size), last < size ? last + 1 : size};
}

HttpResponse FileResponse(OpenedFile opened, const std::string& digest, const std::string& range) {
  const auto file = std::make_shared<OpenedFile>(std::move(opened));
  const std::optional<ByteRange> asked = ParseRange(range, file->size);
  const ByteRange sent = asked.value_or(ByteRange{0, file->size});
  if (asked && sent.start == sent.end) {
    HttpResponse refusal = Refusal(absl::OutOfRangeError("the range lies past the file's end"));
    refusal.headers.emplace_back("Content-Range", absl::StrCat("bytes */", file->size));
    return refusal;
  }
  HttpResponse response = {asked ? kPartialContent : kOk,
                           {{"Content-Type", "application/octet-stream"},
                            {"Accept-Ranges", "bytes"},
                            {"Cache-Control", "public, max-age=31536000, immutable, no-transform"},
                            {"ETag", "\"" + digest + "\""}},
                           sent.end - sent.start,
                           [=](uint64_t offset, uint64_t most, bool may_wait) {
                             return file->read(sent.start + offset, most, may_wait);
                           }};
  if (asked) {
    response.headers.emplace_back(
        "Content-Range", absl::StrCat("bytes ", sent.start, "-", sent.end - 1, "/", file->size));
  }
  return response;
}

// Null unless it is one of kHttpMethods.
const Method* PostedMethod(const HttpRequest& request) {
  static const auto* const methods = [] {
    auto* all = new std::map<std::string, const Method*>;
    const auto* types = google::protobuf::DescriptorPool::generated_pool();
    for (const auto& [name, request_type] : kHttpMethods)
      (*all)[absl::StrCat(kHttpMethodsPath, name)] =
          &MethodOf(types->FindMessageTypeByName(request_type));
    return all;
  }();
  const auto found = methods->find(request.path);
  return request.method != "POST" || found == methods->end() ? nullptr : found->second;
}

HttpResponse Outcome(const absl::Status& status, const PostedCall& call) {
  return status.ok() ? HttpResponse::Of(kOk, "application/x-protobuf", call.answer())
                     : Refusal(status);
}

}  // namespace

HttpResponse AnswerDevice(Router& router, const HttpRequest& request) {
  PostedCall call(request);
  if (request.path.starts_with(kHttpFilesPath) &&
      (request.method == "GET" || request.method == "HEAD")) {
    const std::string digest(absl::StripPrefix(request.path, kHttpFilesPath));
    absl::StatusOr<OpenedFile> file = router.OpenFile(digest, call);
    return file.ok() ? FileResponse(*std::move(file), digest, request.header("Range"))
                     : Refusal(file.status());
  }
  const Method* method = PostedMethod(request);
  if (method == nullptr)
    return Refusal(absl::UnimplementedError("the server has no such call over HTTP"));
  return Outcome(router.Serve(*method, call), call);
}

std::optional<HttpResponse> AnswerDeviceAtOnce(Router& router, const HttpRequest& request) {
  const Method* method = PostedMethod(request);
  if (method == nullptr) return std::nullopt;
  PostedCall call(request);
  const std::optional<absl::Status> status = router.ServeAtOnce(*method, request.body, call);
  return status ? std::optional(Outcome(*status, call)) : std::nullopt;
}

HttpResponse AnswerMonitor(Metrics& metrics, bool is_draining, const HttpRequest& request) {
  constexpr char kText[] = "text/plain; version=0.0.4";
  if (request.path == "/metrics") return HttpResponse::Of(kOk, kText, metrics.Render());
  if (request.path != "/healthz")
    return HttpResponse::Of(kNotFound, kText, "/metrics or /healthz\n");
  return is_draining ? HttpResponse::Of(kUnavailable, kText, "draining\n")
                     : HttpResponse::Of(kOk, kText, "serving\n");
}

}  // namespace kiln
