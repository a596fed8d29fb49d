#include "plan_format/support/shared_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace kiln {

SharedBytes::SharedBytes(std::string bytes) {
  const auto owned = std::make_shared<const std::string>(std::move(bytes));
  owner_ = owned;
  view_ = *owned;
}

absl::StatusOr<SharedBytes> SharedBytes::Map(const std::filesystem::path& path) {
  const std::string failure = "cannot read " + path.string();
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, failure);
  const absl::Cleanup closer = [file] { close(file); };
  struct stat about {};
  if (fstat(file, &about) != 0) return absl::ErrnoToStatus(errno, failure);
  if (!S_ISREG(about.st_mode)) return absl::InvalidArgumentError(failure + ": not a regular file");

  SharedBytes bytes;
  const size_t size = about.st_size;
  if (size == 0) return bytes;
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, failure);
  bytes.owner_ = std::shared_ptr<void>(data, [size](void* mapped) { munmap(mapped, size); });
  bytes.view_ = {static_cast<const char*>(data), size};
  return bytes;
}

}  // namespace kiln
