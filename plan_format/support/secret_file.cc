#include "plan_format/support/secret_file.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<std::string> CleanToken(const std::string& text) {
  std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  if (!token.empty() && std::ranges::all_of(token, absl::ascii_isgraph)) return token;
  return absl::InvalidArgumentError(
      "a token is one word of ASCII characters, saved as ASCII or UTF-8");
}

absl::StatusOr<std::string> ReadTokenFile(const std::filesystem::path& path) {
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<std::string> token = CleanToken(text);
  KILN_RETURN_IF_ERROR(Annotate(token.status(), path.string()));
  return token;
}

absl::StatusOr<std::string> ReadPemFile(const std::filesystem::path& path) {
  if (path.empty()) return "";
  KILN_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  if (absl::StrContains(text, "-----BEGIN ")) return text;
  return absl::InvalidArgumentError(path.string() + " is not a PEM file in ASCII or UTF-8");
}

absl::StatusOr<std::string> ReadFirstCertificate(const std::filesystem::path& path) {
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadPemFile(path));
  if (text.empty()) return "";
  const size_t begin = text.find("-----BEGIN CERTIFICATE-----");
  const size_t end = text.find(kEnd, begin);
  if (end == std::string::npos)
    return absl::InvalidArgumentError(path.string() + " holds no certificate");
  return text.substr(begin, end + kEnd.size() - begin) + "\n";
}

}  // namespace kiln
