#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/cache/bundle.h"
#include "client/cache/held_files.h"
#include "client/cache/partial_download.h"
#include "client/cache/plan_assembly.h"
#include "plan_format/support/files.h"

namespace kiln {

// The plans, checks and binaries of a cache folder, by their hexadecimal digests, over a bundle.
// Plans share the segments that they have in common. What is missing or damaged reads as nothing,
// and the next write repairs it. Thread-safe.
class FileCache {
 public:
  // If `folder` is empty, nothing is kept. `bundle` must outlive this.
  FileCache(const std::filesystem::path& folder, uint64_t capacity, Sync sync,
            const Bundle& bundle);

  // Without reading it. It counts as a use.
  bool Has(const std::string& digest) const;

  // These two are for files that are no plans.
  std::optional<std::string> Read(const std::string& digest) const;
  absl::Status Keep(const std::string& digest, std::string_view bytes);

  std::optional<PlanFile> ReadPlan(const std::string& digest) const;
  // With every segment that is here already, in other plans or in a damaged copy of this one.
  PlanAssembly StartAssembly(PlanManifest manifest) const;
  PartialDownload StartDownload(const Pack& pack) const;
  absl::Status KeepDownload(const Pack& pack, PartialDownload& download);
  // For a plan that lacks nothing, and whose download is kept. Hold it first.
  absl::Status KeepPlan(const PlanAssembly& assembly);

  // As Spool, in this folder. If that cannot be written, it reads `file` again, into memory.
  absl::StatusOr<SharedBytes> Collect(const ByteSource& file) const;

  // While this object lasts, no process trims these. They replace those that `holder` held.
  void Hold(const std::string& holder, const std::set<std::string>& digests) {
    held_.Hold(holder, digests);
  }
  // Past the capacity the least recently used files go, except those that any user holds.
  void Trim();

 private:
  // Empty unless the name is a digest, and there is a folder.
  std::filesystem::path PathOf(const std::string& name, const char* extension) const;
  SharedBytes Map(const std::string& name) const;
  std::optional<notes::PlanLayout> ReadLayout(const std::string& plan) const;
  // All that holds the file with this digest.
  std::vector<std::filesystem::path> PathsOf(const std::string& digest) const;
  // Whether they all exist.
  bool MarkAllUsed(const std::string& digest) const;
  // The most recently used first.
  std::vector<Donor> ListDonors(const PlanManifest& wanted) const;

  const std::filesystem::path files_;
  const std::filesystem::path locks_;
  const uint64_t capacity_;
  const Sync sync_;
  const Bundle& bundle_;
  HeldFiles held_;
};

}  // namespace kiln
