#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cache/notes.pb.h"
#include "plan_format/plan/plan_file.h"

// Plans that share segments are kept as layouts, which point into files that hold the segments.
namespace kiln {

// A file that holds segments, which may be damaged or cut short.
struct Donor {
  std::string name;
  SharedBytes bytes;
  // With their offsets in `bytes`.
  std::vector<FileSegment> segments;
};

// By its name. Empty if there is none.
using FindFile = absl::FunctionRef<SharedBytes(const std::string& name)>;

// Each file that the layout points into, with the segments that it takes from there.
std::vector<Donor> DonorsOf(const notes::PlanLayout& layout, FindFile find);

// The plan with this digest, from the layout if there is one, or else from the file of that name.
// Nothing unless every byte is right.
std::optional<PlanFile> ReadPlanFrom(const std::string& digest, const notes::PlanLayout* layout,
                                     FindFile find);

}  // namespace kiln
