#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/time/time.h"

namespace kiln {

// The seam between Kiln and its machine: every call that changes what is stored, and the clock
// whose times are stored. This class makes the system's calls, and a test of power cuts derives
// from it. Other code uses files.h and open_file.h, which are built on it. Thread-safe.
//
// Until it is synced, any part of a write may be lost or garbled, and any change to a folder's
// names may be lost, whatever came after it.
class Environment {
 public:
  static Environment& Current();
  // For tests. `replacement` must last as long as the process.
  static void Replace(Environment& replacement);

  virtual ~Environment() = default;

  virtual absl::Time Now();

  // Each fails as its system call does, with -1 and errno.
  virtual int Open(const char* path, int flags, mode_t mode);
  // Without an offset, at the descriptor's own.
  virtual ssize_t Write(int file, std::string_view bytes, std::optional<uint64_t> offset);
  virtual int Resize(int file, uint64_t size);
  // The contents and the size, but not the name.
  virtual int SyncContents(int file);
  // The names in an open folder, but not its own.
  virtual int SyncNames(int folder);
  virtual int MakeFolder(const char* path);
  // Within one folder.
  virtual int Rename(const char* from, const char* to);
  virtual int Remove(const char* file);
};

// For times that are stored, or compared with stored ones. After a power cut it may be far in the
// past. Deadlines and stopwatches need time that passes, and use absl::Now.
inline absl::Time WallTime() { return Environment::Current().Now(); }

}  // namespace kiln
