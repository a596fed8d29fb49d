#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Whole-file access. Every error names the path and the system's reason.
namespace kiln {

// NotFound if there is no such file.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

enum class Sync : bool {
  // For a file that is checked when it is read and can be made again. A power cut may garble it.
  kNo,
  kYes,
};

// Creates missing folders. Readers, and the disk after a power cut, see the old contents or the
// new, never a mixture.
absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents,
                                 Sync sync = Sync::kYes);

// Makes the folder's names survive a power cut.
absl::Status SyncFolder(const std::filesystem::path& folder);

}  // namespace kiln
