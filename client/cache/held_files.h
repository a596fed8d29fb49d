#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "plan_format/support/file_lock.h"

namespace kiln {

// The files that the users of one cache folder need, in this process and in others. Each user lists
// its own in a file that it keeps locked, so a list ends with its user however that ends.
// Thread-safe.
class HeldFiles {
 public:
  using Digests = std::set<std::string>;

  // Where the lists are. If it is empty or cannot be written, other users learn nothing.
  explicit HeldFiles(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // In place of those that `holder` held before.
  void Hold(const std::string& holder, const Digests& digests);
  // Shows what all users hold, which none can change meanwhile.
  void WithAll(absl::FunctionRef<void(const Digests&)> use);

 private:
  std::unique_ptr<FileLock> LockLists() const;
  // It removes the lists of users that have ended.
  Digests ReadLists() const;
  Digests Own() const;

  const std::filesystem::path folder_;
  std::mutex mutex_;
  std::map<std::string, Digests> held_;
  std::filesystem::path list_;
  std::unique_ptr<FileLock> list_lock_;
};

}  // namespace kiln
