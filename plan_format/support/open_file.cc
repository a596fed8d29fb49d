#include "plan_format/support/open_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "plan_format/support/environment.h"

namespace kiln {

absl::Status FileError(const char* action, const std::filesystem::path& path, int number) {
  return absl::ErrnoToStatus(number, absl::StrCat("cannot ", action, " ", path.string()));
}

absl::StatusOr<OpenFile> OpenFile::Open(std::filesystem::path path, int flags) {
  const int descriptor =
      Environment::Current().Open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0666);
  if (descriptor >= 0) return OpenFile(std::move(path), descriptor);
  return FileError((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", path, errno);
}

OpenFile::OpenFile(OpenFile&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

OpenFile& OpenFile::operator=(OpenFile&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<size_t> OpenFile::ReadSome(char* to, size_t size) const {
  for (;;) {
    const ssize_t count = read(descriptor_, to, size);
    if (count >= 0) return count;
    if (errno != EINTR) return FileError("read", path_, errno);
  }
}

absl::Status OpenFile::Write(std::string_view bytes) const { return WriteAt(std::nullopt, bytes); }

absl::Status OpenFile::WriteAt(std::optional<uint64_t> offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = Environment::Current().Write(descriptor_, bytes, offset);
    if (count < 0 && errno != EINTR) return FileError("write", path_, errno);
    if (count <= 0) continue;
    bytes.remove_prefix(count);
    if (offset) *offset += count;
  }
  return absl::OkStatus();
}

absl::Status OpenFile::Resize(uint64_t size) const {
  while (Environment::Current().Resize(descriptor_, size) != 0) {
    if (errno != EINTR) return FileError("write", path_, errno);
  }
  return absl::OkStatus();
}

absl::Status OpenFile::Sync() const {
  if (Environment::Current().SyncContents(descriptor_) == 0) return absl::OkStatus();
  return FileError("write", path_, errno);
}

absl::StatusOr<SharedBytes> OpenFile::Map() const {
  struct stat about {};
  if (fstat(descriptor_, &about) != 0) return FileError("read", path_, errno);
  if (!S_ISREG(about.st_mode))
    return absl::InvalidArgumentError("cannot read " + path_.string() + ": not a regular file");
  const size_t size = about.st_size;
  if (size == 0) return SharedBytes();
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (data == MAP_FAILED) return FileError("read", path_, errno);
  return SharedBytes(std::shared_ptr<void>(data, [size](void* mapped) { munmap(mapped, size); }),
                     {static_cast<const char*>(data), size});
}

}  // namespace kiln
