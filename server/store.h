#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/blob_store.h"
#include "server/catalog.h"

namespace kiln {

// Models and plans: keeps a catalog and a blob store in step, and the cache within its limit.
// A blob is written before its entry and removed after it, and every read is checked against its
// digest. A file that is lost or damaged is NotFound, as one never stored is. Thread-safe.
class Store {
 public:
  // The limit covers plans and unpublished models. The newest file stays even if it is larger.
  // Opening removes the blobs that a crash left without an entry.
  static absl::StatusOr<std::unique_ptr<Store>> Open(std::unique_ptr<Catalog> catalog,
                                                     std::unique_ptr<BlobStore> blobs,
                                                     uint64_t cache_limit_bytes);
  ~Store();

  // For tuning records and for listing names. Files change only through this class.
  Catalog& catalog() { return *catalog_; }

  absl::Status AddModel(const Digest& digest, std::string_view file);
  absl::StatusOr<std::string> ReadModel(const Digest& digest);

  absl::StatusOr<PublishedModel> Publish(const ModelName& name, const Digest& model);
  absl::StatusOr<Digest> Resolve(const ModelName& name);
  absl::Status RemoveModel(const ModelName& name);

  // The plan that the request points to. This counts as a use.
  absl::StatusOr<std::optional<PlanManifest>> FindPlan(const Digest& request);
  // Points the request at `file` if it points at nothing or at `replaced`. Returns the plan that it
  // then points to.
  absl::StatusOr<PlanManifest> AddPlan(const Digest& request, const Digest& model,
                                       std::string_view file,
                                       const std::optional<Digest>& replaced = std::nullopt);
  // `indices` ascend. A plan found damaged leaves the cache.
  absl::Status ReadSegments(const Digest& plan, std::span<const uint32_t> indices,
                            const std::function<absl::Status(std::string_view)>& on_segment);
  absl::StatusOr<std::vector<CachedPlan>> ListPlans();
  absl::Status RemovePlan(const Digest& plan);

  // Drops the plans of the records' device classes, so that the next requests use the records.
  absl::Status ImportRecords(const std::vector<RecordLine>& lines);

  // All but hits and compiles.
  absl::StatusOr<ServerStats> GetStats();

 private:
  Store(std::unique_ptr<Catalog> catalog, std::unique_ptr<BlobStore> blobs,
        uint64_t cache_limit_bytes);

  absl::StatusOr<PlanManifest> GetManifest(const Digest& plan);
  // Nothing if the bytes are lost or damaged.
  absl::StatusOr<std::optional<std::string>> ReadIntact(const Digest& blob,
                                                        const FileSegment& segment);
  absl::Status RemoveBlobs(const std::vector<Digest>& blobs);
  absl::Status RemoveOrphans();
  absl::Status Trim(const Digest& spare = {});

  // Uses are collected in memory, so that a hit writes nothing, and saved when their order matters.
  void NoteUse(const Digest& file);
  absl::Status SaveUses();

  const std::unique_ptr<Catalog> catalog_;
  const std::unique_ptr<BlobStore> blobs_;
  const uint64_t cache_limit_bytes_;
  std::atomic<uint64_t> evictions_ = 0;

  // Held while files or names change. Reads never wait for it.
  std::mutex change_mutex_;

  std::mutex uses_mutex_;
  std::map<Digest, absl::Time> uses_;
};

}  // namespace kiln
