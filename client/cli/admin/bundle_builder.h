#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/cache/bundle.h"
#include "client/cache/plan_layout.h"
#include "client/net/connection.h"

namespace kiln {

// Downloads the files of a bundle, with each segment of its plans once.
class BundleBuilder {
 public:
  // `server` must outlive it.
  explicit BundleBuilder(const Connection& server) : server_(server) {}

  // For the statements.
  notes::BundleIndex& index() { return index_; }
  // Each does nothing for a file that it has, or an empty digest.
  absl::Status AddFile(const std::string& digest);
  absl::Status AddPlan(const v1::Offer& offer);

  // Returns the bundle's size.
  absl::StatusOr<uint64_t> Save(const std::filesystem::path& path) const;

 private:
  const Connection& server_;
  notes::BundleIndex index_;
  Bundle::Files files_;
  std::vector<Donor> donors_;
};

}  // namespace kiln
