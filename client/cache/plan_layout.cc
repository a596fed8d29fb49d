#include "client/cache/plan_layout.h"

#include <algorithm>

namespace kiln {
namespace {

PlanFile FollowLayout(const notes::PlanLayout& layout, FindFile find) {
  std::vector<SharedBytes> files(layout.files_size());
  std::ranges::transform(layout.files(), files.begin(), find);
  PlanFile plan;
  for (const notes::PlanLayout::Place& place : layout.segments()) {
    if (place.file() < files.size())
      plan.segments.push_back(files[place.file()].Slice(place.offset(), place.size()));
  }
  return plan;
}

}  // namespace

std::vector<Donor> DonorsOf(const notes::PlanLayout& layout, FindFile find) {
  std::vector<Donor> donors;
  for (const std::string& name : layout.files()) donors.push_back({name, find(name)});
  for (const notes::PlanLayout::Place& place : layout.segments()) {
    FileSegment segment = {place.offset(), place.size()};
    if (place.file() >= donors.size() || place.digest().size() != sizeof(Digest)) continue;
    std::ranges::copy(place.digest(), segment.digest.bytes.begin());
    donors[place.file()].segments.push_back(segment);
  }
  return donors;
}

std::optional<PlanFile> ReadPlanFrom(const std::string& digest, const notes::PlanLayout* layout,
                                     FindFile find) {
  const PlanFile plan = layout != nullptr ? FollowLayout(*layout, find)
                                          : PlanFile::Split(find(digest)).value_or(PlanFile());
  if (plan.segments.empty() || plan.Hash().Hex() != digest) return std::nullopt;
  return plan;
}

}  // namespace kiln
