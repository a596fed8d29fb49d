#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>

#include "plan_format/support/environment.h"
#include "tests/power_cuts/disk_history.h"

namespace kiln {

// Makes each change to the real files, and records those under one folder. It only notes a sync,
// and waits for no disk. Its clock can be set.
class SimulatedMachine final : public Environment {
 public:
  // The first call makes it the process's Environment.
  static SimulatedMachine& Get();

  // From where it goes on.
  void SetClock(absl::Time time);

  // What `root` holds counts as synced. None of its files may be open.
  void StartRecording(const std::filesystem::path& root);
  size_t recorded_steps();
  // The test fails if anything under the root has changed in another way than through this.
  DiskHistory StopRecording();

  absl::Time Now() override;
  int Open(const char* path, int flags, mode_t mode) override;
  ssize_t Write(int file, std::string_view bytes, std::optional<uint64_t> offset) override;
  int Resize(int file, uint64_t size) override;
  int SyncContents(int file) override;
  int SyncNames(int folder) override { return SyncContents(folder); }
  int MakeFolder(const char* path) override;
  int Rename(const char* from, const char* to) override;
  int Remove(const char* file) override;

 private:
  struct Opened {
    Inode inode = Inode::kRoot;
    std::filesystem::path path;
  };

  // These need the lock. Each ignores what is not under the root.
  void NoteNew(const std::filesystem::path& path, bool is_folder);
  // Without `from` it is a new name for `inode`, and without `to` a removal.
  void NoteName(const char* action, const std::filesystem::path& from,
                const std::filesystem::path& to, Inode inode);
  void NoteOn(int descriptor, const char* action, DiskStep step);
  std::string Describe(const char* action, const std::filesystem::path& path) const;

  std::atomic<int64_t> clock_error_ns_ = 0;
  // Held over each call, so that the history has the order in which they took effect.
  std::mutex mutex_;
  std::filesystem::path root_;
  DiskHistory history_;
  uint32_t last_inode_ = 0;
  std::map<std::filesystem::path, Inode> inodes_;
  std::map<int, Opened> descriptors_;
};

}  // namespace kiln
