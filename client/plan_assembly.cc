#include "client/plan_assembly.h"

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

void PlanAssembly::AddDownloaded(std::string_view bytes) {
  uint64_t offset = 0;
  for (const uint32_t index : std::exchange(missing_, {})) {
    const FileSegment& segment = manifest_.segments[index];
    if (!Place(segment, bytes, offset)) missing_.push_back(index);
    offset += segment.size;
  }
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
