#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace kiln {

// 1 to 128 letters, digits, '.', '_' or '-', of which the first is a letter or a digit.
absl::Status CheckName(const char* what, const std::string& name);

// "release[/member][:tag]" or "release[/member]@version".
struct ModelName {
  // Without a tag or a version, the tag "latest" is meant.
  static absl::StatusOr<ModelName> Parse(std::string_view text);
  std::string ToString() const;
  // The same without the member: what switches together.
  ModelName Whole() const { return {release, "", tag, version}; }

  std::string release;
  // Empty in a release of one model.
  std::string member;
  // Exactly one of these is set.
  std::string tag;
  uint32_t version = 0;
};

}  // namespace kiln
