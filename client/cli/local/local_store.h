#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/cache/device_cache.h"
#include "client/cli/local/folder.h"
#include "compiler/tuning/store.h"
#include "plan_format/support/file_lock.h"

namespace kiln {

// What a cache folder has for one request that is compiled on the device.
class LocalStore : public TuningStore {
 public:
  // `cache` must outlive it.
  LocalStore(LocalFolder folder, DeviceCache& cache, const PlanQuery& query);

  // The digests of the request's plan and its check. Either may be empty.
  notes::LocalPlan Current() const;
  absl::Status KeepPlan(const BuiltPlan& plan);
  absl::Status KeepCheck(const Digest& plan, std::string_view check);

  absl::StatusOr<TuningRecords> GetRecords() override;
  absl::Status PutRecords(const TuningRecords& records) override;
  absl::StatusOr<SharedBytes> Collect(const ByteSource& file) override;
  absl::StatusOr<Grant> Claim(const std::string& work) override;
  absl::StatusOr<bool> IsWrong(const Digest& plan) override;
  absl::Status MarkWrong(const Digest& plan) override;
  absl::StatusOr<bool> IsCurrent(const Digest& plan) override;
  absl::StatusOr<bool> Promote(const Digest& current, const BuiltPlan& plan) override;

 private:
  const LocalFolder folder_;
  DeviceCache& cache_;
  const Digest request_;
  const std::string device_class_;
  std::string claimed_;
  std::unique_ptr<FileLock> claim_;
};

}  // namespace kiln
