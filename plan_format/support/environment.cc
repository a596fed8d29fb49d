#include "plan_format/support/environment.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "absl/time/clock.h"

namespace kiln {
namespace {

// Never destroyed, since threads may write while the process exits.
std::atomic<Environment*>& CurrentEnvironment() {
  static std::atomic<Environment*> current = new Environment;
  return current;
}

}  // namespace

Environment& Environment::Current() { return *CurrentEnvironment(); }

void Environment::Replace(Environment& replacement) { CurrentEnvironment() = &replacement; }

absl::Time Environment::Now() { return absl::Now(); }

int Environment::Open(const char* path, int flags, mode_t mode) { return open(path, flags, mode); }

ssize_t Environment::Write(int file, std::string_view bytes, std::optional<uint64_t> offset) {
  return offset ? pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(*offset))
                : write(file, bytes.data(), bytes.size());
}

int Environment::Resize(int file, uint64_t size) {
  return ftruncate(file, static_cast<off_t>(size));
}

int Environment::SyncContents(int file) { return fdatasync(file); }

int Environment::SyncNames(int folder) { return fsync(folder); }

int Environment::MakeFolder(const char* path) { return mkdir(path, 0777); }

int Environment::Rename(const char* from, const char* to) { return rename(from, to); }

int Environment::Remove(const char* file) { return unlink(file); }

}  // namespace kiln
