#include "tests/power_cuts/disk_history.h"

#include <algorithm>
#include <array>

#include "plan_format/support/files.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kSectorBytes = 512;

// The files and folders as the steps that reached the disk leave them.
class Disk {
 public:
  void Apply(const DiskStep& step) {
    if (step.kind == DiskStep::Kind::kWrite) Put(step.inode, step.offset, step.bytes);
    if (step.kind == DiskStep::Kind::kResize) contents_[step.inode].resize(step.offset);
    if (step.kind != DiskStep::Kind::kName) return;
    names_[step.inode].erase(step.old_name);
    if (!step.new_name.empty()) names_[step.inode][step.new_name] = step.named;
  }

  void Tear(const DiskStep& write, std::mt19937_64& random) {
    const uint64_t size = write.bytes.size();
    // The file may have grown before any of the bytes arrived.
    if (random() % 2 == 0) Put(write.inode, write.offset + size, "");
    const uint64_t end = random() % 2 == 0 ? size : random() % size;
    for (uint64_t done = 0; done < end;) {
      const uint64_t offset = write.offset + done;
      const uint64_t count = std::min(end - done, kSectorBytes - offset % kSectorBytes);
      const uint64_t fate = random() % 4;
      if (fate < 2) Put(write.inode, offset, std::string_view(write.bytes).substr(done, count));
      if (fate == 2) Put(write.inode, offset, std::string(count, static_cast<char>(random())));
      done += count;
    }
  }

  // What can be reached from the root.
  FileTree Tree(const std::set<Inode>& folders) && {
    FileTree tree;
    std::vector<std::pair<fs::path, Inode>> unlisted = {{"", Inode::kRoot}};
    while (!unlisted.empty()) {
      const auto [folder, inode] = unlisted.back();
      unlisted.pop_back();
      for (const auto& [name, named] : names_[inode]) {
        std::optional<std::string>& entry = tree[folder / name];
        if (folders.contains(named)) {
          unlisted.emplace_back(folder / name, named);
        } else {
          entry = contents_[named];
        }
      }
    }
    return tree;
  }

 private:
  void Put(Inode file, uint64_t offset, std::string_view bytes) {
    std::string& contents = contents_[file];
    contents.resize(std::max(contents.size(), offset + bytes.size()));
    bytes.copy(contents.data() + offset, bytes.size());
  }

  std::map<Inode, std::string> contents_;
  std::map<Inode, std::map<std::string, Inode>> names_;
};

}  // namespace

FileTree ReadTree(const fs::path& root) {
  FileTree tree;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    std::optional<std::string>& contents = tree[entry.path().lexically_relative(root)];
    if (!entry.is_directory()) contents = ReadFile(entry.path()).value();
  }
  return tree;
}

void WriteTree(const FileTree& tree, const fs::path& root) {
  fs::remove_all(root);
  ASSERT_OK(CreateFolders(root));
  for (const auto& [path, contents] : tree)
    ASSERT_OK(contents ? WriteFileAtomically(root / path, *contents) : CreateFolders(root / path));
}

FileTree DiskHistory::AfterCut(size_t count, std::mt19937_64& random) const {
  std::map<Inode, size_t> last_sync;
  for (size_t i = 0; i < count; ++i) {
    if (steps[i].kind == DiskStep::Kind::kSync) last_sync[steps[i].inode] = i;
  }
  // Names and contents fare differently in one cut, as when only names are journalled.
  constexpr std::array kChances = {0.0, 0.0, 0.5, 0.9, 1.0};
  std::bernoulli_distribution keeps_name(kChances[random() % kChances.size()]);
  std::bernoulli_distribution keeps_contents(kChances[random() % kChances.size()]);
  const bool tears = random() % 3 != 0;
  Disk disk;
  for (size_t i = 0; i < count; ++i) {
    const DiskStep& step = steps[i];
    auto& keeps = step.kind == DiskStep::Kind::kName ? keeps_name : keeps_contents;
    if (i < last_sync[step.inode] || keeps(random)) {
      disk.Apply(step);
    } else if (step.kind == DiskStep::Kind::kWrite && tears) {
      disk.Tear(step, random);
    }
  }
  return std::move(disk).Tree(folders);
}

FileTree DiskHistory::WithoutCut() const {
  Disk disk;
  for (const DiskStep& step : steps) disk.Apply(step);
  return std::move(disk).Tree(folders);
}

}  // namespace kiln
