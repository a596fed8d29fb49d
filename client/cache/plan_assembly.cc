#include "client/cache/plan_assembly.h"

#include <map>
#include <numeric>
#include <utility>

namespace kiln {

PlanAssembly::PlanAssembly(PlanManifest manifest)
    : manifest_(std::move(manifest)),
      file_(manifest_.size(), '\0'),
      missing_(manifest_.segments.size()) {
  std::iota(missing_.begin(), missing_.end(), 0);
}

void PlanAssembly::Reuse(std::string_view donor) {
  std::map<Digest, uint64_t> offsets;
  for (const FileSegment& segment : ListSegments(donor).value_or(manifest_.segments)) {
    offsets[segment.digest] = segment.offset;
  }
  std::erase_if(missing_, [&](uint32_t index) {
    const FileSegment& segment = manifest_.segments[index];
    const auto offset = offsets.find(segment.digest);
    return offset != offsets.end() && Place(segment, donor, offset->second);
  });
}

std::vector<ByteRange> PlanAssembly::MissingRanges() const {
  std::vector<ByteRange> ranges;
  for (size_t i = 0; i < missing_.size(); ++i) {
    const FileSegment& segment = manifest_.segments[missing_[i]];
    if (i == 0 || missing_[i - 1] + 1 != missing_[i]) ranges.push_back({segment.offset});
    ranges.back().size = segment.offset + segment.size - ranges.back().offset;
  }
  return ranges;
}

void PlanAssembly::AddDownloaded(std::string_view bytes) {
  const std::vector<ByteRange> ranges = MissingRanges();
  auto range = ranges.begin();
  uint64_t start = 0;
  std::erase_if(missing_, [&](uint32_t index) {
    const FileSegment& segment = manifest_.segments[index];
    while (segment.offset + segment.size > range->offset + range->size) start += range++->size;
    return Place(segment, bytes, start + segment.offset - range->offset);
  });
}

absl::StatusOr<std::string> PlanAssembly::Finish() && {
  if (Digest::Of(file_) == manifest_.digest) return std::move(file_);
  return absl::DataLossError("the downloaded plan does not match its digest");
}

bool PlanAssembly::Place(const FileSegment& segment, std::string_view source, uint64_t offset) {
  if (offset + segment.size > source.size()) return false;
  const std::string_view bytes = source.substr(offset, segment.size);
  if (Digest::Of(bytes) != segment.digest) return false;
  file_.replace(segment.offset, segment.size, bytes);
  return true;
}

}  // namespace kiln
