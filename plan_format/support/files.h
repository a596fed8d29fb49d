#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/support/byte_sink.h"
#include "plan_format/support/shared_bytes.h"

// Whole-file access. Every error names the path and the system's reason.
namespace kiln {

// NotFound if there is no such file.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);
// For a regular file, which may then be replaced or removed, but not changed in place.
absl::StatusOr<SharedBytes> MapFile(const std::filesystem::path& path);

// Collects bytes of any size. Past a few megabytes they lie in a mapped file without a name in
// `folder`, which is created. With an empty path they stay in memory.
absl::StatusOr<SharedBytes> Spool(const std::filesystem::path& folder, const ByteSource& source);
// $TMPDIR, or else /tmp.
std::filesystem::path TemporaryFolder();

enum class Sync : bool {
  // For a file that is checked when it is read and can be made again. A power cut may undo or
  // garble the change.
  kNo,
  // Once the call returns, the change survives a power cut.
  kYes,
};

// Creates missing folders. Readers, and the disk after a power cut, see the old contents or the
// new, never a mixture.
absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents,
                                 Sync sync = Sync::kYes);
absl::Status WriteFileAtomically(const std::filesystem::path& path, const ByteSource& contents,
                                 Sync sync = Sync::kYes);
// Whether this is the draft of such a write that is under way, in any process.
bool IsBeingWritten(const std::filesystem::path& path);

// Within one folder, and so that it survives a power cut. Sync the contents first.
absl::Status RenameFile(const std::filesystem::path& from, const std::filesystem::path& to);
// Succeeds if there is no such file.
absl::Status RemoveFile(const std::filesystem::path& path, Sync sync);

// With those above it. Each new one survives a power cut.
absl::Status CreateFolders(const std::filesystem::path& folder);
// Makes the folder's names survive a power cut, unless the system offers no way to do so.
absl::Status SyncFolder(const std::filesystem::path& folder);

}  // namespace kiln
