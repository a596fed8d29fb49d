#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"
#include "server/blob_store.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

absl::Status SystemError(const char* action, const fs::path& path, int code = errno) {
  return absl::ErrnoToStatus(code, absl::StrCat("cannot ", action, " ", path.string()));
}

absl::StatusOr<std::vector<fs::path>> ListFolder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    paths.push_back(entry->path());
  }
  if (error) return SystemError("list", folder, error.value());
  return paths;
}

absl::Status RemoveFile(const fs::path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return SystemError("remove", path);
  return absl::OkStatus();
}

// Makes the folder's names survive a power cut.
absl::Status SyncFolder(const fs::path& folder) {
  const int file = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return SystemError("sync", folder);
  const absl::Cleanup closer = [file] { close(file); };
  return fsync(file) == 0 ? absl::OkStatus() : SystemError("sync", folder);
}

class FolderBlobStore : public BlobStore {
 public:
  explicit FolderBlobStore(fs::path folder) : folder_(std::move(folder)) {}

  absl::Status Put(const Digest& digest, std::string_view bytes) override {
    KILN_RETURN_IF_ERROR(WriteFileAtomically(PathOf(digest), bytes));
    return SyncFolder(folder_);
  }

  absl::StatusOr<std::string> Read(const Digest& digest, uint64_t offset, uint64_t size) override {
    const fs::path path = PathOf(digest);
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return SystemError("read", path);
    const absl::Cleanup closer = [file] { close(file); };
    std::string bytes(size, '\0');
    for (uint64_t filled = 0; filled < bytes.size();) {
      const ssize_t count =
          pread(file, &bytes[filled], size - filled, static_cast<off_t>(offset + filled));
      if (count < 0 && errno != EINTR) return SystemError("read", path);
      if (count > 0) filled += count;
      if (count == 0) bytes.resize(filled);
    }
    return bytes;
  }

  absl::Status Remove(const Digest& digest) override { return RemoveFile(PathOf(digest)); }

  absl::StatusOr<std::vector<Digest>> List() override {
    KILN_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListFolder(folder_));
    std::vector<Digest> digests;
    for (const fs::path& path : paths) {
      const absl::StatusOr<Digest> digest = Digest::FromHex(path.filename().string());
      if (digest.ok()) digests.push_back(*digest);
    }
    return digests;
  }

 private:
  fs::path PathOf(const Digest& digest) const { return folder_ / digest.Hex(); }

  fs::path folder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BlobStore>> OpenFolderBlobStore(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return SystemError("create", folder, error.value());
  KILN_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListFolder(folder));
  for (const fs::path& path : paths) {
    if (path.extension() == ".tmp") KILN_RETURN_IF_ERROR(RemoveFile(path));
  }
  return std::make_unique<FolderBlobStore>(folder);
}

}  // namespace kiln
