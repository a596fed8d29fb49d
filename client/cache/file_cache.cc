#include "client/cache/file_cache.h"

#include <algorithm>
#include <system_error>

#include "plan_format/support/cache_folder.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr char kFile[] = ".file";
constexpr char kLayout[] = ".layout";
constexpr char kPart[] = ".part";
// Of each of the two kinds. A model's other plans are among the recent files.
constexpr size_t kMostDonors = 64;

fs::path Inside(const fs::path& folder, const std::string& name) {
  return folder.empty() ? fs::path() : folder / name;
}

std::vector<std::string> RecentNames(const fs::path& folder, const char* extension) {
  std::vector<std::string> names;
  for (const fs::path& path : ListCacheFiles(folder, extension)) {
    if (names.size() < kMostDonors) names.push_back(path.stem());
  }
  return names;
}

// A file that is no plan gives nothing.
Donor WholeDonor(const std::string& name, const SharedBytes& bytes) {
  return {name, bytes, ListSegments(bytes.view()).value_or(std::vector<FileSegment>())};
}

}  // namespace

FileCache::FileCache(const fs::path& folder, uint64_t capacity, Sync sync, const Bundle& bundle)
    : files_(Inside(folder, "files")),
      locks_(Inside(folder, "locks")),
      capacity_(capacity),
      sync_(sync),
      bundle_(bundle),
      held_(Inside(folder, "held")) {}

fs::path FileCache::PathOf(const std::string& name, const char* extension) const {
  return Digest::FromHex(name).ok() ? Inside(files_, name + extension) : fs::path();
}

SharedBytes FileCache::Map(const std::string& name) const {
  return MapFile(PathOf(name, kFile)).value_or(SharedBytes());
}

std::optional<notes::PlanLayout> FileCache::ReadLayout(const std::string& plan) const {
  const absl::StatusOr<std::string> file = ReadFile(PathOf(plan, kLayout));
  notes::PlanLayout layout;
  if (file.ok() && layout.ParseFromString(*file) && layout.plan() == plan) return layout;
  return std::nullopt;
}

std::vector<fs::path> FileCache::PathsOf(const std::string& digest) const {
  const std::optional<notes::PlanLayout> layout = ReadLayout(digest);
  if (!layout) return {PathOf(digest, kFile)};
  std::vector<fs::path> paths = {PathOf(digest, kLayout)};
  for (const std::string& name : layout->files()) paths.push_back(PathOf(name, kFile));
  return paths;
}

bool FileCache::MarkAllUsed(const std::string& digest) const {
  return std::ranges::all_of(PathsOf(digest), [](const fs::path& path) {
    MarkUsed(path);
    std::error_code ignored;
    return fs::exists(path, ignored);
  });
}

bool FileCache::Has(const std::string& digest) const {
  return MarkAllUsed(digest) || bundle_.files().contains(digest) ||
         bundle_.FindLayout(digest) != nullptr;
}

std::optional<std::string> FileCache::Read(const std::string& digest) const {
  for (const SharedBytes& file : {Map(digest), bundle_.Find(digest)}) {
    if (file.size() == 0 || Digest::Of(file.view()).Hex() != digest) continue;
    MarkAllUsed(digest);
    return std::string(file.view());
  }
  return std::nullopt;
}

absl::Status FileCache::Keep(const std::string& digest, std::string_view bytes) {
  return files_.empty() ? absl::OkStatus()
                        : WriteFileAtomically(PathOf(digest, kFile), bytes, sync_);
}

std::optional<PlanFile> FileCache::ReadPlan(const std::string& digest) const {
  const std::optional<notes::PlanLayout> layout = ReadLayout(digest);
  if (auto kept = ReadPlanFrom(digest, layout ? &*layout : nullptr,
                               std::bind_front(&FileCache::Map, this))) {
    MarkAllUsed(digest);
    return kept;
  }
  return ReadPlanFrom(digest, bundle_.FindLayout(digest), std::bind_front(&Bundle::Find, &bundle_));
}

std::vector<Donor> FileCache::ListDonors(const PlanManifest& wanted) const {
  const std::string own = wanted.digest.Hex();
  // Its head may be what is damaged.
  std::vector<Donor> donors = {{own, Map(own), wanted.segments}};
  for (const std::string& name : RecentNames(files_, kFile))
    donors.push_back(WholeDonor(name, Map(name)));
  for (const std::string& plan : RecentNames(files_, kLayout)) {
    const notes::PlanLayout layout = ReadLayout(plan).value_or(notes::PlanLayout());
    std::ranges::move(DonorsOf(layout, std::bind_front(&FileCache::Map, this)),
                      std::back_inserter(donors));
  }
  return donors;
}

PlanAssembly FileCache::StartAssembly(PlanManifest manifest) const {
  PlanAssembly assembly(std::move(manifest));
  // A file lasts as long as any plan points into it, so a little of a large one is better copied.
  std::vector<Donor> donors = ListDonors(assembly.manifest());
  for (const Donor& donor : donors) {
    const bool is_damaged = donor.name == assembly.manifest().digest.Hex();
    if (!is_damaged && 2 * assembly.BytesInCommon(donor) >= donor.bytes.size())
      assembly.Reuse(donor, Sharing::kPoint);
  }
  // The app's next bundle may lack what this one has.
  for (const auto& [name, bytes] : bundle_.files()) donors.push_back(WholeDonor(name, bytes));
  for (const notes::PlanLayout& layout : bundle_.index().layouts())
    std::ranges::move(DonorsOf(layout, std::bind_front(&Bundle::Find, &bundle_)),
                      std::back_inserter(donors));
  for (const Donor& donor : donors) assembly.Reuse(donor, Sharing::kCopy);
  return assembly;
}

PartialDownload FileCache::StartDownload(const Pack& pack) const {
  // Downloads share these few locks.
  return {PathOf(pack.name, kPart), Inside(locks_, "download-" + pack.name.substr(0, 2)),
          pack.size()};
}

absl::Status FileCache::KeepDownload(const Pack& pack, PartialDownload& download) {
  return files_.empty() ? absl::OkStatus() : download.KeepAs(PathOf(pack.name, kFile));
}

absl::Status FileCache::KeepPlan(const PlanAssembly& assembly) {
  if (files_.empty()) return absl::OkStatus();
  const std::string plan = assembly.manifest().digest.Hex();
  if (const Pack copies = assembly.Copies(); !copies.segments.empty()) {
    KILN_RETURN_IF_ERROR(WriteFileAtomically(
        PathOf(copies.name, kFile), std::bind_front(&PlanAssembly::WriteCopies, &assembly), sync_));
  }
  // A layout that came back after a power cut would hide the plan's whole file.
  const auto remove_layout = [&] { RemoveFile(PathOf(plan, kLayout), sync_).IgnoreError(); };
  if (const std::optional<notes::PlanLayout> layout = assembly.Layout()) {
    KILN_RETURN_IF_ERROR(
        WriteFileAtomically(PathOf(plan, kLayout), layout->SerializeAsString(), sync_));
  } else {
    remove_layout();
  }
  // A trim that began before there was a layout may have taken a file that the layout points into.
  bool is_complete = false;
  held_.WithAll([&](const HeldFiles::Digests&) { is_complete = MarkAllUsed(plan); });
  if (is_complete) return absl::OkStatus();
  remove_layout();
  KILN_ASSIGN_OR_RETURN(const PlanFile whole, assembly.Finish());
  return WriteFileAtomically(PathOf(plan, kFile), std::bind_front(&PlanFile::Write, &whole), sync_);
}

absl::StatusOr<SharedBytes> FileCache::Collect(const ByteSource& file) const {
  absl::Status writing;
  const absl::StatusOr<SharedBytes> spooled = Spool(files_, [&](const ByteSink& sink) {
    return file([&](std::string_view piece) { return writing = sink(piece); });
  });
  return writing.ok() ? spooled : Spool({}, file);
}

void FileCache::Trim() {
  held_.WithAll([&](const HeldFiles::Digests& digests) {
    std::set<fs::path> spared;
    for (const std::string& digest : digests)
      std::ranges::copy(PathsOf(digest), std::inserter(spared, spared.end()));
    TrimCacheFolder(files_, capacity_, spared);
  });
}

}  // namespace kiln
