#pragma once

#include <filesystem>
#include <string>

#include "plan_format/support/digest.h"

namespace kiln {

// Where the local source keeps things in a cache folder, beside a DeviceCache. Each is a file of
// its own, written atomically, so processes can share the folder.
class LocalFolder {
 public:
  explicit LocalFolder(const std::filesystem::path& cache_dir) : root_(cache_dir / "local") {}

  const std::filesystem::path& root() const { return root_; }

  // The plans and checks of that DeviceCache.
  std::filesystem::path Plans() const { return root_ / "files"; }

  // Holds a folder for each device class.
  std::filesystem::path Records() const { return root_ / "records"; }
  std::filesystem::path Record(const std::string& device_class, const std::string& key) const {
    return Records() / device_class / (Digest::Of(key).Hex() + ".record");
  }

  // Empty files.
  std::filesystem::path WrongMark(const Digest& plan) const { return root_ / "wrong" / plan.Hex(); }
  std::filesystem::path Lock(const Digest& work) const { return root_ / "locks" / work.Hex(); }

 private:
  std::filesystem::path root_;
};

}  // namespace kiln
