#include "plan_format/support/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "plan_format/support/files.h"
#include "plan_format/support/open_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

absl::Status WriteInPlace(const fs::path& path, const ByteSource& contents) {
  KILN_ASSIGN_OR_RETURN(const OpenFile file, OpenFile::Open(path, O_WRONLY | O_CREAT | O_TRUNC));
  return contents(std::bind_front(&OpenFile::Write, &file));
}

// /dev/null and a terminal can take both a file and a report.
bool IsStandardOutput(const struct stat& about) {
  struct stat output {};
  return !S_ISCHR(about.st_mode) && fstat(STDOUT_FILENO, &output) == 0 &&
         output.st_dev == about.st_dev && output.st_ino == about.st_ino;
}

}  // namespace

absl::Status WriteOutputFile(const fs::path& path, const ByteSource& contents) {
  std::error_code error;
  struct stat about {};
  if (stat(path.c_str(), &about) != 0) {
    return fs::is_symlink(path, error) ? WriteInPlace(path, contents)
                                       : WriteFileAtomically(path, contents);
  }
  if (IsStandardOutput(about)) {
    const OpenFile output(path, dup(STDOUT_FILENO));
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0) return FileError("write", path, errno);
    return contents(std::bind_front(&OpenFile::Write, &output));
  }
  if (!S_ISREG(about.st_mode) || about.st_nlink != 1) return WriteInPlace(path, contents);
  const fs::path target = fs::canonical(path, error);
  if (error) return FileError("write", path, error.value());
  KILN_RETURN_IF_ERROR(WriteFileAtomically(target, contents));
  // Some file systems have no permissions.
  fs::permissions(target, static_cast<fs::perms>(about.st_mode) & fs::perms::all, error);
  return absl::OkStatus();
}

}  // namespace kiln
