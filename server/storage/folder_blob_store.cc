#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"
#include "server/storage/blob_store.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Whatever the cause, the fault is the server's and not the caller's.
absl::Status AsFault(const absl::Status& status) {
  return status.ok() ? status : absl::UnavailableError(status.message());
}

absl::Status SystemError(const char* action, const fs::path& path, int code = errno) {
  return AsFault(absl::ErrnoToStatus(code, absl::StrCat("cannot ", action, " ", path.string())));
}

class FolderBlobStore : public BlobStore {
 public:
  explicit FolderBlobStore(fs::path folder) : folder_(std::move(folder)) {}

  absl::Status Put(const std::string& key, std::string_view bytes) override {
    return AsFault(WriteFileAtomically(folder_ / key, bytes));
  }

  absl::StatusOr<std::string> Read(const std::string& key, uint64_t offset,
                                   uint64_t size) override {
    const fs::path path = folder_ / key;
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0 && errno == ENOENT && access(folder_.c_str(), F_OK) == 0) {
      return absl::NotFoundError("there is no " + path.string());
    }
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

  absl::Status Remove(const std::string& key) override {
    return AsFault(RemoveFile(folder_ / key, Sync::kYes));
  }

  absl::StatusOr<std::vector<std::string>> List() override {
    std::vector<std::string> keys;
    std::error_code error;
    for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
      keys.push_back(entry->path().filename());
    }
    if (error) return SystemError("list", folder_, error.value());
    return keys;
  }

 private:
  fs::path folder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BlobStore>> OpenFolderBlobStore(const fs::path& folder) {
  KILN_RETURN_IF_ERROR(AsFault(CreateFolders(folder)));
  return std::make_unique<FolderBlobStore>(folder);
}

}  // namespace kiln
