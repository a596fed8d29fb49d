#include "plan_format/support/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "plan_format/support/environment.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<std::unique_ptr<FileLock>> FileLock::TryAcquire(const std::filesystem::path& path) {
  return Lock(path, LOCK_EX | LOCK_NB);
}

absl::StatusOr<std::unique_ptr<FileLock>> FileLock::Acquire(const std::filesystem::path& path) {
  return Lock(path, LOCK_EX);
}

absl::StatusOr<std::unique_ptr<FileLock>> FileLock::Lock(const std::filesystem::path& path,
                                                         int operation) {
  const std::string failure = "cannot lock " + path.string();
  KILN_RETURN_IF_ERROR(Annotate(CreateFolders(path.parent_path()), failure));
  const int file = Environment::Current().Open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return absl::ErrnoToStatus(errno, failure);
  std::unique_ptr<FileLock> lock(new FileLock(file));
  if (flock(file, operation) == 0) return lock;
  if (errno == EWOULDBLOCK) return nullptr;
  return absl::ErrnoToStatus(errno, failure);
}

FileLock::~FileLock() { close(file_); }

}  // namespace kiln
