#include "plan_format/service/messages.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr size_t kLongestNamePart = 128;

bool IsNamePart(const std::string& part) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  return !part.empty() && part.size() <= kLongestNamePart && absl::ascii_isalnum(part[0]) &&
         std::ranges::all_of(part, allowed);
}

}  // namespace

absl::StatusOr<ModelName> ModelName::Parse(std::string_view text) {
  const size_t colon = text.find(':');
  ModelName parsed{std::string(text.substr(0, colon)), "latest"};
  if (colon != std::string_view::npos) parsed.tag = text.substr(colon + 1);
  if (IsNamePart(parsed.name) && IsNamePart(parsed.tag)) return parsed;
  return absl::InvalidArgumentError(absl::StrCat(
      "'", absl::CHexEscape(std::string(text)), "' is not NAME or NAME:TAG: each has 1 to ",
      kLongestNamePart, " letters, digits, '.', '_' or '-', and starts with a letter or a digit"));
}

std::string CanonicalForm(const PlanOptions& options) {
  std::string form = CanonicalForm(options.inference);
  for (const auto& [name, shape] : options.input_shapes) {
    absl::StrAppend(&form, " shape ", name.size(), ":", name, "=", absl::StrJoin(shape, ","));
  }
  for (const std::string& name : options.outputs) {
    absl::StrAppend(&form, " output ", name.size(), ":", name);
  }
  return form;
}

absl::StatusOr<PlanManifest> PlanManifest::Of(std::string_view file) {
  KILN_ASSIGN_OR_RETURN(std::vector<FileSegment> segments, ListSegments(file));
  return PlanManifest{Digest::Of(file), std::move(segments)};
}

}  // namespace kiln
