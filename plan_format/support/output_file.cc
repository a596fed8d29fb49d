#include "plan_format/support/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const fs::path& path, int code = errno) {
  return absl::ErrnoToStatus(code, "cannot write " + path.string());
}

absl::Status WriteAll(int file, const fs::path& path, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t count = write(file, contents.data(), contents.size());
    if (count < 0 && errno != EINTR) return CannotWrite(path);
    if (count > 0) contents.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status WriteInPlace(const fs::path& path, std::string_view contents) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
  if (file < 0) return CannotWrite(path);
  const absl::Cleanup closer = [file] { close(file); };
  return WriteAll(file, path, contents);
}

// /dev/null and a terminal can take both a file and a report.
bool IsStandardOutput(const struct stat& about) {
  struct stat output {};
  return !S_ISCHR(about.st_mode) && fstat(STDOUT_FILENO, &output) == 0 &&
         output.st_dev == about.st_dev && output.st_ino == about.st_ino;
}

}  // namespace

absl::Status WriteOutputFile(const fs::path& path, std::string_view contents) {
  std::error_code error;
  struct stat about {};
  if (stat(path.c_str(), &about) != 0) {
    return fs::is_symlink(path, error) ? WriteInPlace(path, contents)
                                       : WriteFileAtomically(path, contents);
  }
  if (IsStandardOutput(about)) {
    KILN_RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, path, contents));
    return dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ? CannotWrite(path) : absl::OkStatus();
  }
  if (!S_ISREG(about.st_mode) || about.st_nlink != 1) return WriteInPlace(path, contents);
  const fs::path target = fs::canonical(path, error);
  if (error) return CannotWrite(path, error.value());
  KILN_RETURN_IF_ERROR(WriteFileAtomically(target, contents));
  // Some file systems have no permissions.
  fs::permissions(target, static_cast<fs::perms>(about.st_mode) & fs::perms::all, error);
  return absl::OkStatus();
}

}  // namespace kiln
