#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "plan_format/device/gpu_info.h"
#include "plan_format/support/digest.h"

namespace kiln {

// Driver binaries on disk, one file each, keyed by source, options and every string that identifies
// the device and its driver. Threads and processes may share a folder. The cache only saves time,
// so a damaged entry is a miss and a failure to write is ignored.
class ProgramCache {
 public:
  static constexpr uint64_t kDefaultCapacity = uint64_t{256} << 20;

  // An empty `folder` turns the cache off.
  ProgramCache(std::filesystem::path folder, const GpuInfo& device,
               uint64_t capacity = kDefaultCapacity);

  bool enabled() const { return !folder_.empty(); }

  std::optional<std::string> Find(std::string_view source, std::string_view options) const;
  void Store(std::string_view source, std::string_view options, std::string_view binary);

  // If anything was stored since the last call, removes the least recently used entries until the
  // rest fit the capacity. Files that the cache did not write are left alone.
  void Trim();

 private:
  std::string Key(std::string_view source, std::string_view options) const;
  std::filesystem::path PathOf(const std::string& key) const;

  std::filesystem::path folder_;
  Digest driver_;
  uint64_t capacity_;
  std::atomic<bool> has_grown_ = false;
};

}  // namespace kiln
