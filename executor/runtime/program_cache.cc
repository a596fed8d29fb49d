#include "executor/runtime/program_cache.h"

#include <utility>

#include "plan_format/support/cache_folder.h"
#include "plan_format/support/files.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Part of every key, so that entries of another layout are never opened.
constexpr std::string_view kLayoutVersion = "1";
constexpr std::string_view kExtension = ".program";
constexpr size_t kHexDigestSize = 2 * sizeof(Digest);

// An entry is this checksum and then the binary. It covers the key, to catch a misplaced file.
std::string Checksum(std::string_view key, std::string_view binary) {
  return Digest::OfFields({key, binary}).Hex();
}

}  // namespace

ProgramCache::ProgramCache(fs::path folder, const GpuInfo& device, uint64_t capacity)
    : folder_(std::move(folder)), driver_(DriverDigest(device)), capacity_(capacity) {}

std::optional<std::string> ProgramCache::Find(std::string_view source,
                                              std::string_view options) const {
  if (!enabled()) return std::nullopt;
  const std::string key = Key(source, options);
  const absl::StatusOr<std::string> entry = ReadFile(PathOf(key));
  if (!entry.ok() || entry->size() < kHexDigestSize) return std::nullopt;
  std::string binary = entry->substr(kHexDigestSize);
  if (!entry->starts_with(Checksum(key, binary))) return std::nullopt;
  MarkUsed(PathOf(key));
  return binary;
}

void ProgramCache::Store(std::string_view source, std::string_view options,
                         std::string_view binary) {
  if (!enabled() || binary.empty()) return;
  const std::string key = Key(source, options);
  if (WriteFileAtomically(PathOf(key), Checksum(key, binary).append(binary), Sync::kNo).ok()) {
    has_grown_ = true;
  }
}

void ProgramCache::Trim() {
  if (has_grown_.exchange(false)) TrimCacheFolder(folder_, capacity_);
}

std::string ProgramCache::Key(std::string_view source, std::string_view options) const {
  return Digest::OfFields({kLayoutVersion, driver_.Hex(), source, options}).Hex();
}

fs::path ProgramCache::PathOf(const std::string& key) const {
  return folder_ / (key + std::string(kExtension));
}

}  // namespace kiln
