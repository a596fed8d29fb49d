#include "client/cache/held_files.h"

#include <fcntl.h>

#include <system_error>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/support/files.h"
#include "plan_format/support/open_file.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr char kListExtension[] = ".list";

}  // namespace

void HeldFiles::Hold(const std::string& holder, const Digests& digests) {
  const std::lock_guard lock(mutex_);
  if (held_[holder] == digests) return;
  held_[holder] = digests;
  const std::unique_ptr<FileLock> lists = LockLists();
  if (lists == nullptr) return;
  if (list_lock_ == nullptr) {
    // Otherwise each start that downloads nothing would leave one more.
    ReadLists();
    list_ = folder_ / (RandomHex(8) + kListExtension);
    list_lock_ = FileLock::TryAcquire(list_).value_or(nullptr);
  }
  // In place, since the lock is on this very file.
  const absl::StatusOr<OpenFile> list = OpenFile::Open(list_, O_WRONLY | O_CREAT | O_TRUNC);
  if (list.ok()) list->Write(absl::StrJoin(Own(), "\n")).IgnoreError();
}

void HeldFiles::WithAll(absl::FunctionRef<void(const Digests&)> use) {
  const std::lock_guard lock(mutex_);
  const std::unique_ptr<FileLock> lists = LockLists();
  Digests all = ReadLists();
  all.merge(Own());
  use(all);
}

std::unique_ptr<FileLock> HeldFiles::LockLists() const {
  return folder_.empty() ? nullptr : FileLock::Acquire(folder_ / "lock").value_or(nullptr);
}

HeldFiles::Digests HeldFiles::ReadLists() const {
  Digests digests;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().extension() != kListExtension) continue;
    if (FileLock::TryAcquire(entry->path()).value_or(nullptr) != nullptr) {
      RemoveFile(entry->path(), Sync::kNo).IgnoreError();
      continue;
    }
    const std::string list = ReadFile(entry->path()).value_or("");
    for (const auto digest : absl::StrSplit(list, '\n', absl::SkipEmpty())) digests.emplace(digest);
  }
  return digests;
}

HeldFiles::Digests HeldFiles::Own() const {
  Digests own;
  for (const auto& [holder, digests] : held_) own.insert(digests.begin(), digests.end());
  return own;
}

}  // namespace kiln
