#pragma once

#include <array>
#include <string>
#include <string_view>

#include "absl/status/status.h"

// What a device calls over HTTP. docs/protocol.md has the rules.
namespace kiln {

// A method of the service Plans. Its request is posted to kHttpMethodsPath and its name.
struct HttpMethod {
  const char* name;
  const char* request_type;
};

inline constexpr char kHttpMethodsPath[] = "/kiln.v1.Plans/";
inline constexpr auto kHttpMethods = std::to_array<HttpMethod>({
    {"ResolveName", "kiln.v1.ResolveNameRequest"},
    {"GetPlan", "kiln.v1.GetPlanRequest"},
    {"GetRanking", "kiln.v1.GetRankingRequest"},
    {"SendReport", "kiln.v1.DeviceReport"},
});
// In place of ReadFile. A digest follows.
inline constexpr char kHttpFilesPath[] = "/files/";

// The status and the body with which a failure is answered.
int HttpStatusOf(const absl::Status& failure);
std::string HttpBodyOf(const absl::Status& failure);
// The way back. It also takes what a proxy or a bucket answers.
absl::Status FailureFromHttp(int status, std::string_view body);

}  // namespace kiln
