#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"

namespace kiln {

// An exclusive lock between processes. It ends with this object or with its process.
class FileLock {
 public:
  // Creates the file and its folders. Returns null, without waiting, if the lock is held.
  static absl::StatusOr<std::unique_ptr<FileLock>> TryAcquire(const std::filesystem::path& path);
  // Waits instead.
  static absl::StatusOr<std::unique_ptr<FileLock>> Acquire(const std::filesystem::path& path);

  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  explicit FileLock(int file) : file_(file) {}
  static absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::filesystem::path& path,
                                                        int operation);

  int file_;
};

}  // namespace kiln
