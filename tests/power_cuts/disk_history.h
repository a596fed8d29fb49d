#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace kiln {

// What a folder holds, by relative path. A folder inside it has no contents.
using FileTree = std::map<std::filesystem::path, std::optional<std::string>>;

FileTree ReadTree(const std::filesystem::path& root);
// In place of all that `root` holds.
void WriteTree(const FileTree& tree, const std::filesystem::path& root);

// A file or a folder, whatever its names are.
enum class Inode : uint32_t { kRoot };

// One call that changed a file or a folder, or synced it.
struct DiskStep {
  enum class Kind : uint8_t { kWrite, kResize, kName, kSync };

  Kind kind = Kind::kSync;
  // For kName, the folder.
  Inode inode = Inode::kRoot;
  std::string description;
  // For kResize, the new size.
  uint64_t offset = 0;
  std::string bytes;
  // kName takes the first away and gives the second to `named`, as one. Either may be empty.
  std::string old_name, new_name;
  Inode named = Inode::kRoot;
};

// All that happened under one folder, and what a power cut could have left of it.
//
// A step is safe once its own file or folder has been synced, and nothing else makes it so. Each
// other step is kept or lost by itself, so later ones overtake earlier ones. A write may also be
// torn: it stops at any byte, and each of its sectors is written, left alone or garbled.
struct DiskHistory {
  // With the power cut after so many steps.
  FileTree AfterCut(size_t count, std::mt19937_64& random) const;
  FileTree WithoutCut() const;

  std::vector<DiskStep> steps;
  // So many of the steps describe what was there before. They are all synced.
  size_t start = 0;
  std::set<Inode> folders = {Inode::kRoot};
};

}  // namespace kiln
