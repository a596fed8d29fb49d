#include "server/dashboard/dashboard.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "plan_format/protocol/http.h"
#include "server/rpc/posted_call.h"
#include "server/support/json.h"

namespace kiln {
namespace {

struct Asset {
  std::string_view path;
  std::string_view text;
};

constexpr auto kAssets = std::to_array<Asset>({
#include "server/dashboard/assets.inc"
});

constexpr std::string_view kApiPath = "/api/";
// Nothing here gives out a secret or changes what code there is.
constexpr auto kApiMethods = std::to_array<std::string_view>(
    {"ListRollouts", "ShowRollout", "ListModels", "ShowGrid", "ShowReports", "ListPlans",
     "ShowPlan", "ListKernels", "ListQueue", "GetStats", "ReadAuditLog", "Advance", "Halt",
     "RollBack"});

// The page loads nothing from elsewhere, cannot be framed, and cannot turn a string into markup.
constexpr char kPolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

class BrowsersCall final : public PostedCall {
 public:
  using PostedCall::PostedCall;
  bool is_device_only() const override { return false; }
};

const char* TypeOfAsset(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  return path.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

std::unique_ptr<google::protobuf::Message> NewMessage(const google::protobuf::Descriptor* type) {
  return std::unique_ptr<google::protobuf::Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

// No browser sends a token by itself, so another site has none to borrow. That is why one is needed
// even with --insecure, where a call without any would be an admin's.
absl::Status CheckCaller(const HttpRequest& request) {
  const std::string site = request.header("Sec-Fetch-Site");
  if (!site.empty() && site != "same-origin")
    return absl::PermissionDeniedError("another site may not call the dashboard");
  if (PostedCall(request).token().empty())
    return absl::UnauthenticatedError("the dashboard needs a token");
  return absl::OkStatus();
}

absl::StatusOr<std::string> CallMethod(Router& router, HttpRequest request) {
  const std::string name = request.path.substr(kApiPath.size());
  if (request.method != "POST" || std::ranges::count(kApiMethods, name) == 0)
    return absl::NotFoundError("the dashboard has no such call");
  KILN_RETURN_IF_ERROR(CheckCaller(request));
  const Method& method = *v1::Stats::descriptor()->file()->service(0)->FindMethodByName(name);
  const auto asked = NewMessage(method.input_type());
  if (!google::protobuf::util::JsonStringToMessage(request.body, asked.get()).ok())
    return absl::InvalidArgumentError("the body is no " + asked->GetTypeName() + " in JSON");
  request.body = asked->SerializeAsString();
  BrowsersCall call(request);
  KILN_RETURN_IF_ERROR(router.Serve(method, call));
  const auto answer = NewMessage(method.output_type());
  if (!answer->ParseFromString(call.answer()))
    return absl::InternalError("the answer is malformed");
  return MessageToJson(*answer);
}

HttpResponse AnswerWithoutPolicy(Router& router, const HttpRequest& request) {
  constexpr int kFound = 200;
  const std::string path = request.path == "/" ? "/index.html" : request.path;
  const auto* asset = std::ranges::find(kAssets, path, &Asset::path);
  if (asset != kAssets.end() && (request.method == "GET" || request.method == "HEAD"))
    return HttpResponse::Of(kFound, TypeOfAsset(path), std::string(asset->text));
  absl::StatusOr<std::string> json = absl::NotFoundError("the dashboard has no such page");
  if (path.starts_with(kApiPath)) json = CallMethod(router, request);
  if (json.ok()) return HttpResponse::Of(kFound, "application/json", *std::move(json));
  return HttpResponse::Of(HttpStatusOf(json.status()), "text/plain; charset=utf-8",
                          std::string(json.status().message()));
}

}  // namespace

HttpResponse AnswerBrowser(Router& router, const HttpRequest& request) {
  HttpResponse response = AnswerWithoutPolicy(router, request);
  response.headers.insert(response.headers.end(), {{"Content-Security-Policy", kPolicy},
                                                   {"Cross-Origin-Opener-Policy", "same-origin"},
                                                   {"Cross-Origin-Resource-Policy", "same-origin"},
                                                   {"Referrer-Policy", "no-referrer"}});
  return response;
}

}  // namespace kiln
