#include "client/cache/partial_download.h"

#include <fcntl.h>

#include <system_error>
#include <utility>

#include "plan_format/protocol/signing.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

namespace fs = std::filesystem;

PartialDownload::PartialDownload(fs::path path, const fs::path& lock, uint64_t total)
    : path_(std::move(path)), lock_(FileLock::TryAcquire(lock).value_or(nullptr)) {
  if (path_.empty()) return;
  if (lock_ == nullptr) path_ += "." + RandomHex(6);
  CreateFolders(path_.parent_path()).IgnoreError();
  // Also if there is no such file.
  if (std::error_code ignored; fs::file_size(path_, ignored) > total)
    RemoveFile(path_, Sync::kNo).IgnoreError();
  absl::StatusOr<OpenFile> file = OpenFile::Open(path_, O_RDWR | O_CREAT | O_APPEND);
  const absl::StatusOr<SharedBytes> so_far = file.ok() ? file->Map() : file.status();
  if (!so_far.ok()) return;
  file_ = *std::move(file);
  size_ = so_far->size();
}

PartialDownload::~PartialDownload() {
  if (lock_ == nullptr) Remove();
}

absl::Status PartialDownload::Append(std::string_view piece) {
  if (file_ && !file_->Write(piece).ok()) {
    KILN_ASSIGN_OR_RETURN(const SharedBytes so_far, file_->Map());
    memory_ = so_far.Slice(0, size_).view();
    Remove();
  }
  if (!file_) memory_.append(piece);
  size_ += piece.size();
  return absl::OkStatus();
}

absl::StatusOr<SharedBytes> PartialDownload::Finish() {
  KILN_ASSIGN_OR_RETURN(finished_, file_ ? file_->Map() : SharedBytes(std::move(memory_)));
  return finished_;
}

absl::Status PartialDownload::KeepAs(const fs::path& path) {
  if (!file_) return WriteFileAtomically(path, finished_.view());
  KILN_RETURN_IF_ERROR(file_->Sync());
  // Another process has trimmed the folder.
  if (!RenameFile(path_, path).ok()) return WriteFileAtomically(path, finished_.view());
  file_.reset();
  return absl::OkStatus();
}

void PartialDownload::Remove() {
  if (file_) RemoveFile(path_, Sync::kNo).IgnoreError();
  file_.reset();
}

}  // namespace kiln
