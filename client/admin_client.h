#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/server_options.h"
#include "plan_format/service/messages.h"

namespace kiln {

// Manages a server's models, plans and tuning records. Thread-safe.
class AdminClient {
 public:
  // Nothing connects until the first call.
  static absl::StatusOr<std::unique_ptr<AdminClient>> Open(const ServerOptions& server);
  virtual ~AdminClient() = default;

  // Points "name[:tag]" at a self-contained model file, uploading it if the server lacks it.
  virtual absl::StatusOr<PublishedModel> Publish(std::string_view name, std::string_view model) = 0;

  // By name and tag.
  virtual absl::StatusOr<std::vector<PublishedModel>> ListModels() = 0;
  // The most recently used first.
  virtual absl::StatusOr<std::vector<CachedPlan>> ListPlans() = 0;
  virtual absl::StatusOr<ServerStats> GetStats() = 0;

  // Removes "name[:tag]". The model file and its plans go with the file's last name.
  virtual absl::Status RemoveModel(std::string_view name) = 0;
  // Drops a plan from the cache; the next request for it compiles.
  virtual absl::Status RemovePlan(const Digest& plan) = 0;

  // The tuning records of every device class, as sorted lines of text.
  virtual absl::StatusOr<std::string> ExportRecords() = 0;
  // Adds exported records, replacing those with the same keys, and returns how many there were. The
  // cached plans of their device classes are dropped.
  virtual absl::StatusOr<uint64_t> ImportRecords(std::string_view text) = 0;
};

}  // namespace kiln
