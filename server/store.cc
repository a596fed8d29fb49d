#include "server/store.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::StatusOr<CachedPlan> DescribePlan(std::string_view file, const Digest& digest,
                                        const Digest& model) {
  if (file.size() > kMaxFileBytes) return absl::ResourceExhaustedError("the plan exceeds 2 GiB");
  KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
  const GpuInfo& gpu = plan.target;
  return CachedPlan{.digest = digest,
                    .model = model,
                    .size = file.size(),
                    .device_class = DeviceClass(gpu),
                    .device = Name(gpu.backend) + " " + absl::CHexEscape(gpu.name),
                    .precision = plan.precision,
                    .tuned_kernels = plan.tuned_kernels,
                    .last_used = absl::Now()};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(std::unique_ptr<Catalog> catalog,
                                                   std::unique_ptr<BlobStore> blobs,
                                                   uint64_t cache_limit_bytes) {
  std::unique_ptr<Store> store(new Store(std::move(catalog), std::move(blobs), cache_limit_bytes));
  KILN_RETURN_IF_ERROR(store->RemoveOrphans());
  KILN_RETURN_IF_ERROR(store->Trim());
  return store;
}

Store::Store(std::unique_ptr<Catalog> catalog, std::unique_ptr<BlobStore> blobs,
             uint64_t cache_limit_bytes)
    : catalog_(std::move(catalog)),
      blobs_(std::move(blobs)),
      cache_limit_bytes_(cache_limit_bytes) {}

// Lost uses only disturb the order of eviction.
Store::~Store() { SaveUses().IgnoreError(); }

absl::Status Store::AddModel(const Digest& digest, std::string_view file) {
  if (Digest::Of(file) != digest) {
    return absl::InvalidArgumentError("the uploaded file does not match its digest");
  }
  const std::lock_guard lock(change_mutex_);
  KILN_RETURN_IF_ERROR(blobs_->Put(digest, file));
  KILN_RETURN_IF_ERROR(catalog_->AddModel({digest, file.size()}, absl::Now()));
  return Trim(digest);
}

absl::StatusOr<std::string> Store::ReadModel(const Digest& digest) {
  KILN_ASSIGN_OR_RETURN(const std::optional<FileEntry> entry, catalog_->FindModel(digest));
  if (!entry) return absl::NotFoundError("the server has no model " + digest.Hex());
  KILN_ASSIGN_OR_RETURN(std::optional<std::string> file,
                        ReadIntact(digest, {0, entry->size, digest}));
  if (!file) {
    return absl::NotFoundError("the server's copy of the model is damaged; publish it again");
  }
  NoteUse(digest);
  return *std::move(file);
}

absl::StatusOr<PublishedModel> Store::Publish(const ModelName& name, const Digest& model) {
  const std::lock_guard lock(change_mutex_);
  KILN_ASSIGN_OR_RETURN(const std::string file, ReadModel(model));
  const PublishedModel published{name, model, file.size(), absl::Now()};
  KILN_RETURN_IF_ERROR(catalog_->SetName(published));
  // The model that had this name may have become part of the cache.
  KILN_RETURN_IF_ERROR(Trim());
  return published;
}

absl::StatusOr<Digest> Store::Resolve(const ModelName& name) {
  KILN_ASSIGN_OR_RETURN(const std::optional<Digest> model, catalog_->FindName(name));
  if (!model) return absl::NotFoundError("no model is published as " + name.ToString());
  return *model;
}

absl::Status Store::RemoveModel(const ModelName& name) {
  const std::lock_guard lock(change_mutex_);
  KILN_RETURN_IF_ERROR(Resolve(name).status());
  KILN_ASSIGN_OR_RETURN(const Catalog::Dropped dropped, catalog_->RemoveName(name));
  return RemoveBlobs(dropped);
}

absl::StatusOr<std::optional<PlanManifest>> Store::FindPlan(const Digest& request) {
  KILN_ASSIGN_OR_RETURN(std::optional<PlanManifest> plan, catalog_->FindPlanOfRequest(request));
  if (plan) NoteUse(plan->digest);
  return plan;
}

absl::StatusOr<PlanManifest> Store::AddPlan(const Digest& request, const Digest& model,
                                            std::string_view file,
                                            const std::optional<Digest>& replaced) {
  KILN_ASSIGN_OR_RETURN(PlanManifest manifest, PlanManifest::Of(file));
  KILN_ASSIGN_OR_RETURN(const CachedPlan plan, DescribePlan(file, manifest.digest, model));

  const std::lock_guard lock(change_mutex_);
  KILN_ASSIGN_OR_RETURN(std::optional<PlanManifest> current, FindPlan(request));
  if (current && current->digest != replaced) return *std::move(current);
  KILN_RETURN_IF_ERROR(blobs_->Put(plan.digest, file));
  KILN_ASSIGN_OR_RETURN(const Catalog::Dropped dropped,
                        catalog_->AddPlan(request, plan, manifest.segments));
  KILN_RETURN_IF_ERROR(RemoveBlobs(dropped));
  KILN_RETURN_IF_ERROR(Trim(plan.digest));
  return manifest;
}

absl::Status Store::ReadSegments(const Digest& plan, std::span<const uint32_t> indices,
                                 const std::function<absl::Status(std::string_view)>& on_segment) {
  KILN_ASSIGN_OR_RETURN(const PlanManifest manifest, GetManifest(plan));
  if (std::ranges::adjacent_find(indices, std::greater_equal()) != indices.end() ||
      (!indices.empty() && indices.back() >= manifest.segments.size())) {
    return absl::InvalidArgumentError(
        absl::StrCat("segment numbers must ascend and be below ", manifest.segments.size()));
  }
  for (const uint32_t index : indices) {
    KILN_ASSIGN_OR_RETURN(const std::optional<std::string> bytes,
                          ReadIntact(plan, manifest.segments[index]));
    if (!bytes) {
      KILN_RETURN_IF_ERROR(RemovePlan(plan));
      return absl::NotFoundError("the server's copy of the plan was damaged");
    }
    KILN_RETURN_IF_ERROR(on_segment(*bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<CachedPlan>> Store::ListPlans() {
  KILN_RETURN_IF_ERROR(SaveUses());
  return catalog_->ListPlans();
}

absl::Status Store::RemovePlan(const Digest& plan) {
  const std::lock_guard lock(change_mutex_);
  KILN_RETURN_IF_ERROR(GetManifest(plan).status());
  KILN_RETURN_IF_ERROR(catalog_->RemoveFile(plan));
  return blobs_->Remove(plan);
}

absl::Status Store::ImportRecords(const std::vector<RecordLine>& lines) {
  const std::lock_guard lock(change_mutex_);
  KILN_RETURN_IF_ERROR(catalog_->PutRecords(lines));
  KILN_ASSIGN_OR_RETURN(const std::vector<CachedPlan> plans, catalog_->ListPlans());
  std::set<Digest> outdated;
  for (const CachedPlan& plan : plans) {
    if (std::ranges::count(lines, plan.device_class, &RecordLine::device_class) > 0) {
      outdated.insert(plan.digest);
    }
  }
  for (const Digest& plan : outdated) KILN_RETURN_IF_ERROR(catalog_->RemoveFile(plan));
  return RemoveBlobs({outdated.begin(), outdated.end()});
}

absl::StatusOr<ServerStats> Store::GetStats() {
  KILN_ASSIGN_OR_RETURN(ServerStats stats, catalog_->Count());
  stats.cache_limit_bytes = cache_limit_bytes_;
  stats.evictions = evictions_;
  return stats;
}

absl::StatusOr<PlanManifest> Store::GetManifest(const Digest& plan) {
  KILN_ASSIGN_OR_RETURN(std::optional<PlanManifest> manifest, catalog_->FindPlan(plan));
  if (!manifest) return absl::NotFoundError("the server has no plan " + plan.Hex());
  return *std::move(manifest);
}

absl::StatusOr<std::optional<std::string>> Store::ReadIntact(const Digest& blob,
                                                             const FileSegment& segment) {
  absl::StatusOr<std::string> bytes = blobs_->Read(blob, segment.offset, segment.size);
  if (!bytes.ok() && !absl::IsNotFound(bytes.status())) return bytes.status();
  if (!bytes.ok() || Digest::Of(*bytes) != segment.digest) return std::nullopt;
  return *std::move(bytes);
}

absl::Status Store::RemoveBlobs(const std::vector<Digest>& blobs) {
  for (const Digest& blob : blobs) KILN_RETURN_IF_ERROR(blobs_->Remove(blob));
  return absl::OkStatus();
}

absl::Status Store::RemoveOrphans() {
  KILN_ASSIGN_OR_RETURN(const std::vector<Digest> files, catalog_->ListFiles());
  // A catalog that was lost, or is yet to be restored, must not take the models with it.
  if (files.empty()) return absl::OkStatus();
  const std::set<Digest> known(files.begin(), files.end());
  KILN_ASSIGN_OR_RETURN(std::vector<Digest> blobs, blobs_->List());
  std::erase_if(blobs, [&](const Digest& blob) { return known.contains(blob); });
  return RemoveBlobs(blobs);
}

absl::Status Store::Trim(const Digest& spare) {
  KILN_RETURN_IF_ERROR(SaveUses());
  KILN_ASSIGN_OR_RETURN(const Catalog::Dropped dropped, catalog_->Evict(cache_limit_bytes_, spare));
  evictions_ += dropped.size();
  return RemoveBlobs(dropped);
}

void Store::NoteUse(const Digest& file) {
  const std::lock_guard lock(uses_mutex_);
  uses_[file] = absl::Now();
}

absl::Status Store::SaveUses() {
  std::unique_lock lock(uses_mutex_);
  const std::map<Digest, absl::Time> uses = std::exchange(uses_, {});
  lock.unlock();
  return catalog_->SetLastUsed(uses);
}

}  // namespace kiln
