#include "plan_format/protocol/http.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "plan_format/protocol/overload.h"

namespace kiln {
namespace {

using absl::StatusCode;

constexpr char kFailureMark[] = "kiln-error";
constexpr int kTooManyRequests = 429;
constexpr int kBadRequest = 400;
constexpr int kServerError = 500;

constexpr auto kHttpStatuses = std::to_array<std::pair<StatusCode, int>>({
    {StatusCode::kInvalidArgument, kBadRequest},
    {StatusCode::kFailedPrecondition, kBadRequest},
    {StatusCode::kUnauthenticated, 401},
    {StatusCode::kPermissionDenied, 403},
    {StatusCode::kNotFound, 404},
    {StatusCode::kOutOfRange, 416},
    {StatusCode::kResourceExhausted, kTooManyRequests},
    {StatusCode::kUnimplemented, 501},
    {StatusCode::kUnavailable, 503},
});

}  // namespace

int HttpStatusOf(const absl::Status& failure) {
  const auto* row =
      std::ranges::find(kHttpStatuses, failure.code(), &std::pair<StatusCode, int>::first);
  return row == kHttpStatuses.end() ? kServerError : row->second;
}

std::string HttpBodyOf(const absl::Status& failure) {
  const std::optional<absl::Duration> wait = RetryAfterOf(failure);
  return absl::StrCat(kFailureMark, " ", failure.raw_code(),
                      wait ? absl::StrCat(" ", absl::ToInt64Milliseconds(*wait)) : "", "\n",
                      failure.message());
}

absl::Status FailureFromHttp(int status, std::string_view body) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(std::string(body), absl::MaxSplits('\n', 1));
  const std::vector<std::string> words = absl::StrSplit(parts.first, ' ');
  int code = 0;
  if (words.size() < 2 || words[0] != kFailureMark || !absl::SimpleAtoi(words[1], &code) ||
      code <= 0) {
    // What stands in front of a server cannot speak for it, so a device goes on with what it has.
    const std::string said = absl::StrCat("the answer is HTTP ", status, ", and no kiln-server's");
    return status == kTooManyRequests ? OverloadError(said, absl::Seconds(1))
                                      : absl::UnavailableError(said);
  }
  int64_t milliseconds = 0;
  if (words.size() > 2 && absl::SimpleAtoi(words[2], &milliseconds))
    return OverloadError(parts.second, absl::Milliseconds(milliseconds));
  return {static_cast<StatusCode>(code), parts.second};
}

}  // namespace kiln
