#include "client/cache/bundle.h"

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// The first line has this, the version, and the index's size and digest.
constexpr char kHeading[] = "kiln-bundle";
constexpr size_t kLongestLine = 128;
// The two differ in nothing else. A reader of the first would pass over layouts, and miss plans.
constexpr char kWithoutLayouts[] = "1";
constexpr char kWithLayouts[] = "2";

}  // namespace

absl::Status Bundle::Write(notes::BundleIndex index, const Files& files, const ByteSink& sink) {
  index.clear_files();
  for (const auto& [name, bytes] : files) {
    notes::BundledFile& file = *index.add_files();
    file.set_digest(name);
    file.set_size(bytes.size());
  }
  const std::string encoded = index.SerializeAsString();
  KILN_RETURN_IF_ERROR(
      sink(absl::StrCat(kHeading, " ", index.layouts().empty() ? kWithoutLayouts : kWithLayouts,
                        " ", encoded.size(), " ", Digest::Of(encoded).Hex(), "\n", encoded)));
  for (const auto& [name, bytes] : files) KILN_RETURN_IF_ERROR(sink(bytes.view()));
  return absl::OkStatus();
}

absl::StatusOr<Bundle> Bundle::Open(const std::filesystem::path& path) {
  KILN_ASSIGN_OR_RETURN(const SharedBytes whole, MapFile(path));
  const size_t end = whole.view().substr(0, kLongestLine).find('\n');
  const std::vector<std::string> words = absl::StrSplit(
      std::string(whole.view().substr(0, end == std::string_view::npos ? 0 : end)), ' ');
  if (words.size() != 4 || words[0] != kHeading ||
      (words[1] != kWithoutLayouts && words[1] != kWithLayouts)) {
    return absl::InvalidArgumentError(path.string() + " is no bundle, or one of a later format");
  }
  uint64_t offset = end + 1;
  const auto take = [&](uint64_t size) {
    SharedBytes taken = whole.Slice(offset, size);
    offset += taken.size();
    return taken;
  };
  Bundle bundle;
  uint64_t size = 0;
  const std::string index(take(absl::SimpleAtoi(words[2], &size) ? size : 0).view());
  if (Digest::Of(index).Hex() != words[3] || !bundle.index_.ParseFromString(index)) {
    return absl::DataLossError("the bundle " + path.string() + " is damaged");
  }
  for (const notes::BundledFile& file : bundle.index_.files())
    bundle.files_[file.digest()] = take(file.size());
  return bundle;
}

SharedBytes Bundle::Find(const std::string& name) const {
  const auto found = files_.find(name);
  return found == files_.end() ? SharedBytes() : found->second;
}

const notes::PlanLayout* Bundle::FindLayout(const std::string& plan) const {
  const auto found = std::ranges::find(index_.layouts(), plan, &notes::PlanLayout::plan);
  return found == index_.layouts().end() ? nullptr : &*found;
}

}  // namespace kiln
