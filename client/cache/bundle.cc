#include "client/cache/bundle.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// The first line goes on with the index's size and digest.
constexpr std::string_view kHeading = "kiln-bundle 1 ";
constexpr size_t kLongestLine = 128;

}  // namespace

std::string Bundle::Encode(notes::BundleIndex index,
                           const std::map<std::string, std::string>& files) {
  index.clear_files();
  for (const auto& [digest, bytes] : files) {
    notes::BundledFile& file = *index.add_files();
    file.set_digest(digest);
    file.set_size(bytes.size());
  }
  const std::string encoded = index.SerializeAsString();
  std::string bundle = absl::StrCat(std::string(kHeading), encoded.size(), " ",
                                    Digest::Of(encoded).Hex(), "\n", encoded);
  for (const auto& [digest, bytes] : files) bundle += bytes;
  return bundle;
}

absl::StatusOr<Bundle> Bundle::Open(const std::filesystem::path& path) {
  Bundle bundle;
  KILN_ASSIGN_OR_RETURN(bundle.bytes_, SharedBytes::Map(path));
  std::string_view rest = bundle.bytes_.view();
  const size_t end = rest.substr(0, kLongestLine).find('\n');
  if (!rest.starts_with(kHeading) || end == std::string_view::npos) {
    return absl::InvalidArgumentError(path.string() + " is no bundle, or one of a later format");
  }
  const std::pair<std::string, std::string> line =
      absl::StrSplit(std::string(rest.substr(kHeading.size(), end - kHeading.size())), ' ');
  rest.remove_prefix(end + 1);
  const auto take = [&](uint64_t size) {
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(taken.size());
    return taken;
  };
  uint64_t size = 0;
  const std::string index(take(absl::SimpleAtoi(line.first, &size) ? size : 0));
  if (Digest::Of(index).Hex() != line.second || !bundle.index_.ParseFromString(index)) {
    return absl::DataLossError("the bundle " + path.string() + " is damaged");
  }
  for (const notes::BundledFile& file : bundle.index_.files())
    bundle.files_[file.digest()] = take(file.size());
  return bundle;
}

std::optional<std::string_view> Bundle::Find(const std::string& digest) const {
  const auto found = files_.find(digest);
  return found == files_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace kiln
