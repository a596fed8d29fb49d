#pragma once

#include <filesystem>
#include <memory>

#include "client/cache/device_cache.h"
#include "client/cli/local/folder.h"
#include "client/fetch/plan_source.h"

namespace kiln {

// Does a server's work in this process, for model files only. GetPlan needs no GPU.
class LocalSource : public PlanSource {
 public:
  // Plans and tuning records are kept under `cache_dir`, which several processes may share.
  static absl::StatusOr<std::shared_ptr<LocalSource>> Open(const std::filesystem::path& cache_dir);

  absl::StatusOr<FetchedPlan> GetPlan(const PlanRequest& request) override;
  absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(const PlanRequest& request) override;

  // With its check. The time that this takes is added to `checking`.
  absl::StatusOr<FetchedPlan> GetPlanWithCheck(const PlanRequest& request,
                                               absl::Duration& checking);

  DeviceCache& cache() { return *cache_; }

 private:
  LocalSource(LocalFolder folder, std::unique_ptr<DeviceCache> cache)
      : folder_(std::move(folder)), cache_(std::move(cache)) {}

  const LocalFolder folder_;
  const std::unique_ptr<DeviceCache> cache_;
};

}  // namespace kiln
