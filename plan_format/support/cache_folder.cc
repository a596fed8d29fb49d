#include "plan_format/support/cache_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <string>
#include <system_error>
#include <utility>

#include "plan_format/support/digest.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/files.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

struct Entry {
  fs::path path;
  fs::file_time_type last_used;
  uint64_t size = 0;
};

// Skips files that another process removes meanwhile.
std::vector<Entry> ListEntries(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); file != fs::directory_iterator();
       file.increment(error)) {
    const std::string name = file->path().filename().string();
    const size_t dot = name.find('.');
    if (dot == std::string::npos || !Digest::FromHex(name.substr(0, dot)).ok()) continue;
    Entry entry{file->path(), file->last_write_time(error), file->file_size(error)};
    if (!error) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::ranges::greater(), &Entry::last_used);
  return entries;
}

}  // namespace

std::vector<fs::path> ListCacheFiles(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> files;
  for (Entry& entry : ListEntries(folder)) {
    if (entry.path.extension() == extension) files.push_back(std::move(entry.path));
  }
  return files;
}

void MarkUsed(const fs::path& file) {
  const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, absl::ToTimespec(WallTime())}};
  utimensat(AT_FDCWD, file.c_str(), times.data(), 0);
}

void TrimCacheFolder(const fs::path& folder, uint64_t capacity, const std::set<fs::path>& spared) {
  std::vector<Entry> entries = ListEntries(folder);
  // They count first whatever their times say, since a board's clock may run backwards.
  std::ranges::stable_partition(entries,
                                [&](const Entry& entry) { return spared.contains(entry.path); });
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    if (total + entry.size <= capacity || spared.contains(entry.path) ||
        IsBeingWritten(entry.path)) {
      total += entry.size;
    } else {
      RemoveFile(entry.path, Sync::kNo).IgnoreError();
    }
  }
}

}  // namespace kiln
