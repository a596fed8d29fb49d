#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "client/cache/notes.pb.h"
#include "plan_format/support/byte_sink.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

// Signed statements and the files that they name, in one file that is only ever read.
class Bundle {
 public:
  // By their digests, and packs by their names.
  using Files = std::map<std::string, SharedBytes>;

  // The files of `index` are ignored.
  static absl::Status Write(notes::BundleIndex index, const Files& files, const ByteSink& sink);
  // It checks the index. Signatures and files are for whoever uses them to check.
  static absl::StatusOr<Bundle> Open(const std::filesystem::path& path);

  const notes::BundleIndex& index() const { return index_; }
  const Files& files() const { return files_; }
  // Empty if there is none.
  SharedBytes Find(const std::string& name) const;
  // Null if the plan is whole, or not there.
  const notes::PlanLayout* FindLayout(const std::string& plan) const;

 private:
  notes::BundleIndex index_;
  Files files_;
};

}  // namespace kiln
