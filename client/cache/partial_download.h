#pragma once

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>

#include "plan_format/support/file_lock.h"

namespace kiln {

// The bytes of a download so far. They go to a file as they arrive, so that the next attempt, in
// this process or another, continues from them. Nothing is synced: the caller checks them in the
// end. If the file cannot be written, or another download has it, they stay in memory only.
class PartialDownload {
 public:
  // A file of more than `total` bytes is started afresh.
  PartialDownload(std::filesystem::path path, uint64_t total);

  const std::string& bytes() const { return bytes_; }
  void Append(std::string_view piece);
  void RemoveFile();

 private:
  std::filesystem::path path_;
  std::unique_ptr<FileLock> lock_;
  std::ofstream file_;
  std::string bytes_;
};

}  // namespace kiln
