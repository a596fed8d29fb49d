#include "client/cache/partial_download.h"

#include <system_error>
#include <utility>

#include "plan_format/support/files.h"

namespace kiln {

PartialDownload::PartialDownload(std::filesystem::path path, uint64_t total)
    : path_(std::move(path)), lock_(FileLock::TryAcquire(path_).value_or(nullptr)) {
  if (lock_ == nullptr) return;
  bytes_ = ReadFile(path_).value_or("");
  if (bytes_.size() > total) bytes_.clear();
  file_.open(path_, std::ios::binary | (bytes_.empty() ? std::ios::trunc : std::ios::app));
}

// A stream that has failed once writes no more, so the file stays a prefix.
void PartialDownload::Append(std::string_view piece) {
  bytes_.append(piece);
  file_ << piece << std::flush;
}

void PartialDownload::RemoveFile() {
  std::error_code ignored;
  if (lock_ != nullptr) std::filesystem::remove(path_, ignored);
}

}  // namespace kiln
