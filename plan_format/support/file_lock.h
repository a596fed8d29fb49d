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

  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  explicit FileLock(int file) : file_(file) {}

  int file_;
};

}  // namespace kiln
