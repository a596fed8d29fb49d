#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "compiler/requests/record_text.h"
#include "plan_format/service/messages.h"

namespace kiln {

// A model or a plan.
struct FileEntry {
  Digest digest;
  uint64_t size = 0;
};

// What a server knows about the files in its blob store, and its tuning records. Each call is
// atomic, and durable once it returns. Implementations are thread-safe.
class Catalog {
 public:
  // Files that a call dropped from the catalog. Their blobs are the caller's to remove.
  using Dropped = std::vector<Digest>;

  virtual ~Catalog() = default;

  virtual absl::Status AddModel(const FileEntry& model, absl::Time now) = 0;
  virtual absl::StatusOr<std::optional<FileEntry>> FindModel(const Digest& model) = 0;

  // Points the request at the plan. The plan that it pointed to goes with its last request.
  virtual absl::StatusOr<Dropped> AddPlan(const Digest& request, const CachedPlan& plan,
                                          const std::vector<FileSegment>& segments) = 0;
  virtual absl::StatusOr<std::optional<PlanManifest>> FindPlan(const Digest& plan) = 0;
  virtual absl::StatusOr<std::optional<PlanManifest>> FindPlanOfRequest(const Digest& request) = 0;
  // One entry per request, the most recently used first.
  virtual absl::StatusOr<std::vector<CachedPlan>> ListPlans() = 0;

  // The model must have been added.
  virtual absl::Status SetName(const PublishedModel& model) = 0;
  virtual absl::StatusOr<std::optional<Digest>> FindName(const ModelName& name) = 0;
  // By name and tag.
  virtual absl::StatusOr<std::vector<PublishedModel>> ListNames() = 0;
  // A model, its requests and their plans go with its last name.
  virtual absl::StatusOr<Dropped> RemoveName(const ModelName& name) = 0;

  virtual absl::StatusOr<std::vector<Digest>> ListFiles() = 0;
  // Ignores unknown files.
  virtual absl::Status SetLastUsed(const std::map<Digest, absl::Time>& files) = 0;
  // A plan's requests go with it. A published model is refused.
  virtual absl::Status RemoveFile(const Digest& file) = 0;
  // Drops the least recently used plans and unpublished models, except `spare`, until they take no
  // more than `limit_bytes`.
  virtual absl::StatusOr<Dropped> Evict(uint64_t limit_bytes, const Digest& spare) = 0;

  virtual absl::StatusOr<RecordsOfClass> GetRecords(const std::string& device_class) = 0;
  // Those of every device class.
  virtual absl::StatusOr<std::vector<RecordLine>> ListRecords() = 0;
  virtual absl::Status PutRecords(const std::vector<RecordLine>& lines) = 0;
  virtual absl::StatusOr<bool> IsWrong(const Digest& plan) = 0;
  virtual absl::Status MarkWrong(const Digest& plan) = 0;

  // Fills in the totals of models, plans and tuning records.
  virtual absl::StatusOr<ServerStats> Count() = 0;
};

// Creates the file or brings its schema up to date. A newer schema is refused.
absl::StatusOr<std::unique_ptr<Catalog>> OpenSqliteCatalog(const std::filesystem::path& file);

}  // namespace kiln
