#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"

namespace kiln {

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// A plan file being put together from segments. None is accepted without its digest matching.
class PlanAssembly {
 public:
  explicit PlanAssembly(PlanManifest manifest);

  // Takes the segments that `donor` has: another plan, or a damaged copy of this one.
  void Reuse(std::string_view donor);

  // Indices into the manifest's segments, ascending.
  const std::vector<uint32_t>& missing() const { return missing_; }

  // What to download. Neighbours are one range, with the few zeros between them.
  std::vector<ByteRange> MissingRanges() const;
  // Takes those ranges joined in order.
  void AddDownloaded(std::string_view bytes);

  // DataLoss unless the whole file matches the manifest's digest.
  absl::StatusOr<std::string> Finish() &&;

 private:
  bool Place(const FileSegment& segment, std::string_view source, uint64_t offset);

  PlanManifest manifest_;
  std::string file_;
  std::vector<uint32_t> missing_;
};

}  // namespace kiln
