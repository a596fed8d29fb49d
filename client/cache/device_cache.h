#pragma once

#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cache/bundle.h"
#include "client/cache/file_cache.h"
#include "client/cache/signers.h"
#include "plan_format/support/digest.h"

namespace kiln {

// For the plans in a device's cache folder.
inline constexpr uint64_t kDefaultCacheBytes = uint64_t{1} << 30;

struct DeviceCacheOptions {
  // Threads and processes may share it. If it is empty or cannot be written, nothing is kept.
  std::filesystem::path folder;
  // For the files. Past it the least recently used go, except those that any user holds.
  uint64_t capacity = kDefaultCacheBytes;
  // Optional.
  std::filesystem::path bundle;
  // If there are any, only what one of these public keys has signed is used. Otherwise a server
  // must sign with the keys that it first had, or with their successors.
  std::vector<std::string> pinned_keys;
  // What can be made again without a server need not survive a power cut.
  Sync sync = Sync::kYes;
};

// What a device has of a server's: files and small notes, over an optional bundle. What is missing
// or damaged reads as nothing, and the next write repairs it. Thread-safe.
class DeviceCache {
 public:
  using Note = google::protobuf::MessageLite;

  // A name on one server is not the same name on another, unless keys are pinned.
  static absl::StatusOr<std::unique_ptr<DeviceCache>> Open(DeviceCacheOptions options,
                                                           const std::string& server);

  const notes::BundleIndex& bundled() const { return bundle_.index(); }
  // DataLoss unless it is signed as it must be. This is for what has just come from the server,
  // whose keys it learns.
  absl::Status UnsealServed(const v1::Signed& sealed, Note& statement);
  // The same for a note's or the bundle's. Without pinned keys it outlasts the keys that signed it.
  absl::Status Unseal(const v1::Signed& sealed, Note& statement) const;

  FileCache& files() { return files_; }
  // The files and the notes.
  void Trim();

  // A note is known by its type and its name.
  template <typename Message>
  Message ReadNote(const std::string& name) const {
    Message note;
    Read(name, note);
    return note;
  }
  // `change` runs once, with other writers locked out. The result is written if it differs.
  template <typename Message>
  absl::Status ChangeNote(const std::string& name, auto change) {
    Message note;
    return Change(name, note, [&] { change(note); });
  }
  // For a FileLock. Empty if nothing is kept.
  std::filesystem::path LockPath(const std::string& name) const;

  // Random, and the same for as long as the folder lasts. Empty if it cannot be kept.
  std::string DeviceId();

 private:
  DeviceCache(DeviceCacheOptions options, Bundle bundle, const std::string& server);

  std::filesystem::path PathOf(const char* folder, const std::string& file) const;
  std::filesystem::path NotePath(const std::string& name, const Note& note) const;
  void Read(const std::string& name, Note& note) const;
  absl::Status Change(const std::string& name, Note& note, absl::FunctionRef<void()> change);

  const DeviceCacheOptions options_;
  const std::string scope_;
  const Bundle bundle_;
  FileCache files_;
  std::mutex keys_mutex_;
  // The server's, if no note could take them.
  KeySet unsaved_keys_;
};

}  // namespace kiln
