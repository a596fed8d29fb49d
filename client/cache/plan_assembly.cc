#include "client/cache/plan_assembly.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

uint64_t Pack::size() const {
  uint64_t size = 0;
  for (const ByteRange& range : ranges) size += range.size;
  return size;
}

PlanAssembly::PlanAssembly(PlanManifest manifest)
    : manifest_(std::move(manifest)), found_(manifest_.segments.size()) {}

uint64_t PlanAssembly::BytesInCommon(const Donor& donor) const {
  std::set<Digest> wanted;
  for (const FileSegment& segment : manifest_.segments) wanted.insert(segment.digest);
  uint64_t bytes = 0;
  for (const FileSegment& segment : donor.segments)
    bytes += wanted.contains(segment.digest) ? segment.size : 0;
  return bytes;
}

void PlanAssembly::Reuse(const Donor& donor, Sharing sharing) {
  std::map<Digest, uint64_t> offsets;
  for (const FileSegment& segment : donor.segments) offsets[segment.digest] = segment.offset;
  for (size_t i = 0; i < found_.size(); ++i) {
    const FileSegment& segment = manifest_.segments[i];
    const auto offset = offsets.find(segment.digest);
    if (found_[i] || offset == offsets.end() || donor.bytes.size() == 0) continue;
    const SharedBytes bytes = donor.bytes.Slice(offset->second, segment.size);
    if (Digest::Of(bytes.view()) != segment.digest) continue;
    found_[i] = {bytes, sharing == Sharing::kPoint ? donor.name : "", offset->second};
  }
}

Pack PlanAssembly::PackOf(absl::FunctionRef<bool(const std::optional<Found>&)> belongs) const {
  Pack pack = {manifest_.digest.Hex()};
  for (uint32_t i = 0; i < found_.size(); ++i) {
    if (!belongs(found_[i])) continue;
    const FileSegment& segment = manifest_.segments[i];
    if (pack.segments.empty() || pack.segments.back() + 1 != i)
      pack.ranges.push_back({segment.offset});
    pack.ranges.back().size = segment.offset + segment.size - pack.ranges.back().offset;
    pack.segments.push_back(i);
  }
  if (pack.segments.size() < found_.size())
    pack.name = Digest::OfFields({pack.name, absl::StrJoin(pack.segments, ",")}).Hex();
  return pack;
}

std::vector<FileSegment> PlanAssembly::ContentsOf(const Pack& pack) const {
  std::vector<FileSegment> contents;
  auto range = pack.ranges.begin();
  uint64_t start = 0;
  for (const uint32_t index : pack.segments) {
    FileSegment& segment = contents.emplace_back(manifest_.segments[index]);
    while (segment.offset + segment.size > range->offset + range->size) start += range++->size;
    segment.offset = start + segment.offset - range->offset;
  }
  return contents;
}

Pack PlanAssembly::Missing() const {
  return PackOf([](const std::optional<Found>& found) { return !found; });
}

bool PlanAssembly::AddDownloaded(const SharedBytes& bytes) {
  const Pack pack = Missing();
  const std::vector<FileSegment> contents = ContentsOf(pack);
  std::vector<std::optional<Found>> found = found_;
  for (size_t i = 0; i < contents.size(); ++i) {
    const SharedBytes segment = bytes.Slice(contents[i].offset, contents[i].size);
    if (Digest::Of(segment.view()) != contents[i].digest) return false;
    found[pack.segments[i]] = {segment, pack.name, contents[i].offset};
  }
  found_ = std::move(found);
  return true;
}

absl::StatusOr<PlanFile> PlanAssembly::Finish() const {
  PlanFile plan;
  for (const std::optional<Found>& found : found_)
    plan.segments.push_back(found.value_or(Found()).bytes);
  if (plan.Hash() == manifest_.digest) return plan;
  return absl::DataLossError("the downloaded plan does not match its digest");
}

Pack PlanAssembly::Copies() const {
  return PackOf([](const std::optional<Found>& found) { return found && found->file.empty(); });
}

absl::Status PlanAssembly::WriteCopies(const ByteSink& sink) const {
  const Pack pack = Copies();
  const std::vector<FileSegment> contents = ContentsOf(pack);
  uint64_t written = 0;
  for (size_t i = 0; i < contents.size(); ++i) {
    KILN_RETURN_IF_ERROR(sink(std::string(contents[i].offset - written, '\0')));
    KILN_RETURN_IF_ERROR(sink(found_[pack.segments[i]].value_or(Found()).bytes.view()));
    written = contents[i].offset + contents[i].size;
  }
  return absl::OkStatus();
}

std::optional<notes::PlanLayout> PlanAssembly::Layout() const {
  const Pack copies = Copies();
  const std::vector<FileSegment> copied = ContentsOf(copies);
  auto next_copy = copied.begin();
  notes::PlanLayout layout;
  layout.set_plan(manifest_.digest.Hex());
  auto& files = *layout.mutable_files();
  for (size_t i = 0; i < found_.size(); ++i) {
    Found found = found_[i].value_or(Found());
    if (found.file.empty()) found = {{}, copies.name, next_copy++->offset};
    const FileSegment& segment = manifest_.segments[i];
    notes::PlanLayout::Place& place = *layout.add_segments();
    place.set_digest(segment.digest.bytes.data(), sizeof(Digest));
    place.set_size(segment.size);
    place.set_file(std::ranges::find(files, found.file) - files.begin());
    place.set_offset(found.offset);
    if (place.file() == files.size()) layout.add_files(found.file);
  }
  if (files.size() == 1 && files[0] == layout.plan()) return std::nullopt;
  return layout;
}

}  // namespace kiln
