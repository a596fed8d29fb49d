#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace kiln {

// Read-only bytes that stay where they are until the last copy of this object is gone.
class SharedBytes {
 public:
  SharedBytes() = default;
  explicit SharedBytes(std::string bytes);

  // Maps a regular file, which may then be replaced or removed, but not changed in place.
  static absl::StatusOr<SharedBytes> Map(const std::filesystem::path& path);

  std::string_view view() const { return view_; }

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
};

}  // namespace kiln
