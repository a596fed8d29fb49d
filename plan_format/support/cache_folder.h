#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string_view>
#include <vector>

// A folder of files that can be made or fetched again, which threads and processes may share. A
// file belongs to it if its name is a hexadecimal digest, a dot and anything, so the drafts that a
// killed writer leaves behind do, and other people's files do not. Failures are ignored.
namespace kiln {

// Those with this extension, such as ".kplan", the most recently used first.
std::vector<std::filesystem::path> ListCacheFiles(const std::filesystem::path& folder,
                                                  std::string_view extension);

void MarkUsed(const std::filesystem::path& file);

// Removes the least recently used files until the rest fit `capacity` bytes. `spared` stay, and so
// do the drafts of writers that live.
void TrimCacheFolder(const std::filesystem::path& folder, uint64_t capacity,
                     const std::set<std::filesystem::path>& spared = {});

}  // namespace kiln
