#include "plan_format/protocol/model_name.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

constexpr size_t kLongestName = 128;
constexpr char kRule[] =
    "1 to 128 letters, digits, '.', '_' or '-', and starts with a letter or a digit";

bool IsName(const std::string& text) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  return !text.empty() && text.size() <= kLongestName && absl::ascii_isalnum(text[0]) &&
         std::ranges::all_of(text, allowed);
}

std::string Quoted(std::string_view text) {
  return "'" + absl::CHexEscape(std::string(text.substr(0, 4 * kLongestName))) + "'";
}

}  // namespace

absl::Status CheckName(const char* what, const std::string& name) {
  if (IsName(name)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(name), " is no name for a ", what, ": that has ", kRule));
}

absl::StatusOr<ModelName> ModelName::Parse(std::string_view text) {
  const size_t mark = std::min(text.find_first_of(":@"), text.size());
  const size_t slash = std::min(text.find('/'), mark);
  ModelName name = {.release = std::string(text.substr(0, slash))};
  bool is_valid = IsName(name.release);
  if (slash < mark) {
    name.member = text.substr(slash + 1, mark - slash - 1);
    is_valid &= IsName(name.member);
  }
  const std::string last(mark < text.size() ? text.substr(mark + 1) : "latest");
  if (mark < text.size() && text[mark] == '@') {
    is_valid &= absl::SimpleAtoi(last, &name.version) && name.version > 0;
  } else {
    name.tag = last;
  }
  if (is_valid && IsName(last)) return name;
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(text), " is not NAME[/MEMBER][:TAG] or NAME[/MEMBER]@VERSION: a name has ", kRule));
}

std::string ModelName::ToString() const {
  return absl::StrCat(release, member.empty() ? "" : "/", member,
                      version == 0 ? ":" + tag : absl::StrCat("@", version));
}

}  // namespace kiln
