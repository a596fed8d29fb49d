#include "plan_format/support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::Status SystemError(const char* action, const std::filesystem::path& path, int code = errno) {
  return absl::ErrnoToStatus(code, absl::StrCat("cannot ", action, " ", path.string()));
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return SystemError("read", path);
  const absl::Cleanup closer = [file] { close(file); };
  struct stat about {};
  if (fstat(file, &about) != 0) return SystemError("read", path);

  // Pipes report no size, so the buffer also grows.
  std::string contents(about.st_size + 1, '\0');
  for (size_t filled = 0;;) {
    if (filled == contents.size()) contents.resize(2 * filled);
    const ssize_t count = read(file, &contents[filled], contents.size() - filled);
    if (count < 0 && errno != EINTR) return SystemError("read", path);
    if (count > 0) filled += count;
    if (count == 0) {
      contents.resize(filled);
      return contents;
    }
  }
}

absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents,
                                 Sync sync) {
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (error) return SystemError("create", path.parent_path(), error.value());

  const std::string draft = absl::StrCat(path.string(), ".", std::random_device()(), ".tmp");
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return SystemError("write", path);
  const absl::Cleanup closer = [&] {
    close(file);
    unlink(draft.c_str());
  };
  while (!contents.empty()) {
    const ssize_t count = write(file, contents.data(), contents.size());
    if (count < 0 && errno != EINTR) return SystemError("write", path);
    if (count > 0) contents.remove_prefix(count);
  }
  if ((sync == Sync::kYes && fsync(file) != 0) || rename(draft.c_str(), path.c_str()) != 0) {
    return SystemError("write", path);
  }
  return absl::OkStatus();
}

absl::Status SyncFolder(const std::filesystem::path& folder) {
  const int file = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return SystemError("sync", folder);
  const absl::Cleanup closer = [file] { close(file); };
  return fsync(file) == 0 ? absl::OkStatus() : SystemError("sync", folder);
}

}  // namespace kiln
