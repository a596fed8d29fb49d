#include "tests/power_cuts/simulated_machine.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln {

namespace fs = std::filesystem;

SimulatedMachine& SimulatedMachine::Get() {
  static SimulatedMachine* const machine = [] {
    auto* made = new SimulatedMachine;
    Replace(*made);
    return made;
  }();
  return *machine;
}

void SimulatedMachine::SetClock(absl::Time time) {
  clock_error_ns_ = absl::ToInt64Nanoseconds(time - Environment::Now());
}

absl::Time SimulatedMachine::Now() {
  return Environment::Now() + absl::Nanoseconds(clock_error_ns_.load());
}

void SimulatedMachine::StartRecording(const fs::path& root) {
  const FileTree tree = ReadTree(root);
  const std::lock_guard lock(mutex_);
  root_ = root;
  history_ = {};
  inodes_ = {{root, Inode::kRoot}};
  for (const auto& [path, contents] : tree) {
    NoteNew(root / path, /*is_folder=*/!contents);
    if (!contents) continue;
    history_.steps.push_back(
        {.kind = DiskStep::Kind::kWrite, .inode = inodes_.at(root / path), .bytes = *contents});
  }
  for (const auto& [path, inode] : inodes_)
    history_.steps.push_back({DiskStep::Kind::kSync, inode});
  history_.start = history_.steps.size();
}

size_t SimulatedMachine::recorded_steps() {
  const std::lock_guard lock(mutex_);
  return history_.steps.size();
}

DiskHistory SimulatedMachine::StopRecording() {
  std::unique_lock lock(mutex_);
  inodes_.clear();
  descriptors_.clear();
  DiskHistory history = std::move(history_);
  lock.unlock();
  FileTree real = ReadTree(root_);
  FileTree recorded = history.WithoutCut();
  // SQLite's shared memory, which it builds anew after a restart.
  for (FileTree* tree : {&real, &recorded})
    std::erase_if(*tree, [](const auto& entry) { return entry.first.string().ends_with("-shm"); });
  EXPECT_TRUE(real == recorded) << "something changed " << root_ << " past the Environment";
  return history;
}

int SimulatedMachine::Open(const char* path, int flags, mode_t mode) {
  const std::lock_guard lock(mutex_);
  const int file = Environment::Open(path, flags, mode);
  if (file < 0) return file;
  descriptors_.erase(file);
  if ((flags & O_CREAT) != 0 && !inodes_.contains(path)) NoteNew(path, /*is_folder=*/false);
  if (inodes_.contains(path)) descriptors_[file] = {inodes_.at(path), path};
  if ((flags & O_TRUNC) != 0) NoteOn(file, "empty", {DiskStep::Kind::kResize});
  return file;
}

ssize_t SimulatedMachine::Write(int file, std::string_view bytes, std::optional<uint64_t> offset) {
  const std::lock_guard lock(mutex_);
  const ssize_t count = Environment::Write(file, bytes, offset);
  if (count <= 0 || !descriptors_.contains(file)) return count;
  NoteOn(file, "write",
         {.kind = DiskStep::Kind::kWrite,
          .offset = offset ? *offset : lseek(file, 0, SEEK_CUR) - count,
          .bytes = std::string(bytes.substr(0, count))});
  return count;
}

int SimulatedMachine::Resize(int file, uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (Environment::Resize(file, size) != 0) return -1;
  NoteOn(file, "resize", {.kind = DiskStep::Kind::kResize, .offset = size});
  return 0;
}

int SimulatedMachine::SyncContents(int file) {
  const std::lock_guard lock(mutex_);
  NoteOn(file, "sync", {DiskStep::Kind::kSync});
  return 0;
}

int SimulatedMachine::MakeFolder(const char* path) {
  const std::lock_guard lock(mutex_);
  if (Environment::MakeFolder(path) != 0) return -1;
  NoteNew(path, /*is_folder=*/true);
  return 0;
}

int SimulatedMachine::Rename(const char* from, const char* to) {
  const std::lock_guard lock(mutex_);
  if (Environment::Rename(from, to) != 0) return -1;
  EXPECT_EQ(fs::path(from).parent_path(), fs::path(to).parent_path());
  if (inodes_.contains(from)) NoteName("rename to", from, to, inodes_.at(from));
  return 0;
}

int SimulatedMachine::Remove(const char* file) {
  const std::lock_guard lock(mutex_);
  if (Environment::Remove(file) != 0) return -1;
  if (inodes_.contains(file)) NoteName("remove", file, {}, inodes_.at(file));
  return 0;
}

void SimulatedMachine::NoteNew(const fs::path& path, bool is_folder) {
  if (!inodes_.contains(path.parent_path())) return;
  const Inode inode{++last_inode_};
  if (is_folder) history_.folders.insert(inode);
  NoteName("create", {}, path, inode);
}

void SimulatedMachine::NoteName(const char* action, const fs::path& from, const fs::path& to,
                                Inode inode) {
  const fs::path& path = to.empty() ? from : to;
  history_.steps.push_back({.kind = DiskStep::Kind::kName,
                            .inode = inodes_.at(path.parent_path()),
                            .description = Describe(action, path),
                            .old_name = from.filename(),
                            .new_name = to.filename(),
                            .named = inode});
  inodes_.erase(from);
  if (!to.empty()) inodes_[to] = inode;
}

void SimulatedMachine::NoteOn(int descriptor, const char* action, DiskStep step) {
  const auto opened = descriptors_.find(descriptor);
  if (opened == descriptors_.end()) return;
  step.inode = opened->second.inode;
  step.description = Describe(action, opened->second.path);
  history_.steps.push_back(std::move(step));
}

std::string SimulatedMachine::Describe(const char* action, const fs::path& path) const {
  return absl::StrCat(action, " ", path.lexically_relative(root_).string());
}

}  // namespace kiln
