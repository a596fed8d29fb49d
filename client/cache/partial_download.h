#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "plan_format/support/file_lock.h"
#include "plan_format/support/open_file.h"

namespace kiln {

// The bytes of a download so far. They go to a file as they arrive, so that the next attempt, in
// this process or another, continues from them. Nothing is synced until they are kept, so the
// caller checks them in the end. If the file cannot be written, they stay in memory.
class PartialDownload {
 public:
  // `lock` keeps other downloads off the file. If one has it already, this one gets a file that
  // lasts only as long as itself. A file of more than `total` bytes is started afresh.
  PartialDownload(std::filesystem::path path, const std::filesystem::path& lock, uint64_t total);
  PartialDownload(const PartialDownload&) = delete;
  PartialDownload& operator=(const PartialDownload&) = delete;
  ~PartialDownload();

  uint64_t size() const { return size_; }
  absl::Status Append(std::string_view piece);
  // After this, nothing may be appended.
  absl::StatusOr<SharedBytes> Finish();

  // Each ends the file.
  absl::Status KeepAs(const std::filesystem::path& path);
  void Remove();

 private:
  std::filesystem::path path_;
  std::unique_ptr<FileLock> lock_;
  // Unset while the bytes are in `memory_`.
  std::optional<OpenFile> file_;
  std::string memory_;
  SharedBytes finished_;
  uint64_t size_ = 0;
};

}  // namespace kiln
