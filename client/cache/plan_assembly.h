#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cache/plan_layout.h"
#include "plan_format/protocol/messages.h"

namespace kiln {

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Some segments of a plan as a file of their own: these ranges of the plan's file, joined.
struct Pack {
  uint64_t size() const;

  // A digest that stands for the contents. For a pack of all the segments it is the plan's.
  std::string name;
  // Neighbours are one range, with the few zeros between them.
  std::vector<ByteRange> ranges;
  // Indices into the manifest's segments, ascending.
  std::vector<uint32_t> segments;
};

// Whether a plan points to the segments in a donor, or gets copies of them.
enum class Sharing : uint8_t { kPoint, kCopy };

// A plan being put together from segments, which stay where they are. None is accepted without its
// digest matching.
class PlanAssembly {
 public:
  explicit PlanAssembly(PlanManifest manifest);

  const PlanManifest& manifest() const { return manifest_; }

  // How many bytes of the donor this plan has a use for.
  uint64_t BytesInCommon(const Donor& donor) const;
  // Takes those of the donor's segments that are missing.
  void Reuse(const Donor& donor, Sharing sharing);

  // The pack's segments, with their offsets in it.
  std::vector<FileSegment> ContentsOf(const Pack& pack) const;

  // What to download.
  Pack Missing() const;
  // Takes the bytes of Missing(), if none of its segments is damaged.
  bool AddDownloaded(const SharedBytes& bytes);

  // DataLoss unless the whole file matches the manifest's digest.
  absl::StatusOr<PlanFile> Finish() const;

  // The rest is for a plan that lacks nothing. To keep it, keep what was downloaded, Copies() and
  // the layout. There is no layout if one of those packs is the whole plan.
  Pack Copies() const;
  absl::Status WriteCopies(const ByteSink& sink) const;
  std::optional<notes::PlanLayout> Layout() const;

 private:
  struct Found {
    SharedBytes bytes;
    // Empty for a copy.
    std::string file;
    uint64_t offset = 0;
  };

  Pack PackOf(absl::FunctionRef<bool(const std::optional<Found>&)> belongs) const;

  PlanManifest manifest_;
  // One for each of the manifest's segments.
  std::vector<std::optional<Found>> found_;
};

}  // namespace kiln
