#include "plan_format/support/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/open_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestSpoolInMemory = 8 << 20;

// A new file beside `path`, whose name is put in `draft`.
absl::StatusOr<OpenFile> CreateDraft(const fs::path& path, int mode, fs::path& draft) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) return FileError("create", path.parent_path(), error.value());
  draft = absl::StrCat(path.string(), ".", std::random_device()(), ".tmp");
  const int descriptor = open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return FileError("write", path, errno);
  return OpenFile(path, descriptor);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path) {
  KILN_ASSIGN_OR_RETURN(const OpenFile file, OpenFile::Open(path, O_RDONLY));
  std::string contents;
  for (std::string piece(64 << 10, '\0');;) {
    KILN_ASSIGN_OR_RETURN(const size_t count, file.ReadSome(piece.data(), piece.size()));
    if (count == 0) return contents;
    contents.append(piece, 0, count);
  }
}

absl::StatusOr<SharedBytes> MapFile(const fs::path& path) {
  KILN_ASSIGN_OR_RETURN(const OpenFile file, OpenFile::Open(path, O_RDONLY));
  return file.Map();
}

absl::StatusOr<SharedBytes> Spool(const fs::path& folder, const ByteSource& source) {
  std::string held;
  std::optional<OpenFile> file;
  KILN_RETURN_IF_ERROR(source([&](std::string_view piece) {
    if (!file && (folder.empty() || held.size() + piece.size() <= kLargestSpoolInMemory)) {
      held.append(piece);
      return absl::OkStatus();
    }
    if (!file) {
      fs::path draft;
      KILN_ASSIGN_OR_RETURN(file, CreateDraft(folder / "spool", 0600, draft));
      unlink(draft.c_str());
      KILN_RETURN_IF_ERROR(file->Write(std::exchange(held, {})));
    }
    return file->Write(piece);
  }));
  return file ? file->Map() : SharedBytes(std::move(held));
}

fs::path TemporaryFolder() {
  const char* given = std::getenv("TMPDIR");
  return given != nullptr && *given != '\0' ? given : "/tmp";
}

absl::Status WriteFileAtomically(const fs::path& path, std::string_view contents, Sync sync) {
  return WriteFileAtomically(path, SourceOf(contents), sync);
}

absl::Status WriteFileAtomically(const fs::path& path, const ByteSource& contents, Sync sync) {
  fs::path draft;
  KILN_ASSIGN_OR_RETURN(const OpenFile file, CreateDraft(path, 0666, draft));
  const absl::Cleanup remover = [&] { unlink(draft.c_str()); };
  KILN_RETURN_IF_ERROR(contents(std::bind_front(&OpenFile::Write, &file)));
  if (sync == Sync::kYes) KILN_RETURN_IF_ERROR(file.Sync());
  return rename(draft.c_str(), path.c_str()) == 0 ? absl::OkStatus()
                                                  : FileError("write", path, errno);
}

absl::Status SyncFolder(const fs::path& folder) {
  KILN_ASSIGN_OR_RETURN(const OpenFile file, OpenFile::Open(folder, O_RDONLY));
  return file.Sync();
}

}  // namespace kiln
