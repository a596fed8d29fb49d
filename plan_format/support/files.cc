#include "plan_format/support/files.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/open_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestSpoolInMemory = 8 << 20;

// A new file beside `path`, whose name is put in `draft`.
absl::StatusOr<OpenFile> CreateDraft(const fs::path& path, int mode, fs::path& draft) {
  KILN_RETURN_IF_ERROR(CreateFolders(path.parent_path()));
  draft = absl::StrCat(path.string(), ".", std::random_device()(), ".tmp");
  const int descriptor =
      Environment::Current().Open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return FileError("write", path, errno);
  // For IsBeingWritten. A file system without locks can still be written.
  flock(descriptor, LOCK_EX | LOCK_NB);
  return OpenFile(path, descriptor);
}

absl::Status Rename(const fs::path& from, const fs::path& to, Sync sync) {
  if (Environment::Current().Rename(from.c_str(), to.c_str()) != 0)
    return FileError("write", to, errno);
  return sync == Sync::kYes ? SyncFolder(to.parent_path()) : absl::OkStatus();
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
      RemoveFile(draft, Sync::kNo).IgnoreError();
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
  absl::Cleanup remover = [&] { RemoveFile(draft, Sync::kNo).IgnoreError(); };
  KILN_RETURN_IF_ERROR(contents(std::bind_front(&OpenFile::Write, &file)));
  if (sync == Sync::kYes) KILN_RETURN_IF_ERROR(file.Sync());
  KILN_RETURN_IF_ERROR(Rename(draft, path, sync));
  std::move(remover).Cancel();
  return absl::OkStatus();
}

bool IsBeingWritten(const fs::path& path) {
  const absl::StatusOr<OpenFile> file = OpenFile::Open(path, O_RDONLY);
  return file.ok() && flock(file->descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

absl::Status RenameFile(const fs::path& from, const fs::path& to) {
  return Rename(from, to, Sync::kYes);
}

absl::Status RemoveFile(const fs::path& path, Sync sync) {
  if (Environment::Current().Remove(path.c_str()) != 0)
    return errno == ENOENT ? absl::OkStatus() : FileError("remove", path, errno);
  return sync == Sync::kYes ? SyncFolder(path.parent_path()) : absl::OkStatus();
}

absl::Status CreateFolders(const fs::path& folder) {
  std::error_code ignored;
  if (!folder.has_relative_path() || fs::is_directory(folder, ignored)) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(CreateFolders(folder.parent_path()));
  if (Environment::Current().MakeFolder(folder.c_str()) != 0) {
    if (errno != EEXIST) return FileError("create", folder, errno);
    if (!fs::is_directory(folder, ignored)) return FileError("create", folder, ENOTDIR);
  }
  return SyncFolder(folder.parent_path());
}

absl::Status SyncFolder(const fs::path& folder) {
  const absl::StatusOr<OpenFile> file = OpenFile::Open(folder.empty() ? "." : folder, O_RDONLY);
  // A folder may take files from one who cannot read it, and some file systems sync no folders.
  if (absl::IsPermissionDenied(file.status())) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(file.status());
  if (Environment::Current().SyncNames(file->descriptor()) == 0 || errno == EINVAL)
    return absl::OkStatus();
  return FileError("write", folder, errno);
}

}  // namespace kiln
