#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cache/notes.pb.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

// Signed statements and the files that they name, in one file that is only ever read.
class Bundle {
 public:
  // `files` are by their digests. Those of `index` are ignored.
  static std::string Encode(notes::BundleIndex index,
                            const std::map<std::string, std::string>& files);
  // It checks the index. Signatures and files are for whoever uses them to check.
  static absl::StatusOr<Bundle> Open(const std::filesystem::path& path);

  const notes::BundleIndex& index() const { return index_; }
  std::optional<std::string_view> Find(const std::string& digest) const;
  const std::map<std::string, std::string_view>& files() const { return files_; }

 private:
  SharedBytes bytes_;
  notes::BundleIndex index_;
  std::map<std::string, std::string_view> files_;
};

}  // namespace kiln
