#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "client/loading/plan_ladder.h"
#include "client/loading/refresher.h"

namespace kiln {

struct LoaderOptions {
  // Otherwise a loader's first load of a name takes the version that is ready.
  bool switches_manually = false;
  bool sends_reports = false;
  absl::Duration refresh_interval = absl::Hours(1);
};

// What a name runs. The plan is without its files.
struct NameStatus {
  LoadedPlan loaded;
  bool is_proven = false;
  // Another version that Switch would take, or 0.
  uint32_t ready_version = 0;
};

// Takes an app from a model's name to a loaded, proven plan. A name keeps its version, for all the
// members of its release, until Switch or a load of Freshness::kLatest. Thread-safe.
class PlanLoader {
 public:
  PlanLoader(std::shared_ptr<RemoteSource> source, LoaderOptions options);

  // Calls `load` until a plan fits the device and passes, in this version or else another.
  // Aborted if that leaves a member of the release at a different version: load them all again.
  absl::StatusOr<LoadedPlan> Load(const PlanRequest& request, Freshness freshness,
                                  LoadFunction load);

  // Later loads take the version that is ready, if there is one. Returns whether there was.
  bool Switch(const ModelName& name);
  // NotFound unless it has been loaded.
  absl::StatusOr<NameStatus> StatusOf(const ModelName& name);
  // Sends it whether or not the options ask for reports. 0 means that it was not measured.
  absl::Status Report(const ModelName& name, double latency_us);

  Refresher& refresher() { return refresher_; }

 private:
  absl::StatusOr<Release> Choose(const ModelName& name, const CallOptions& call,
                                 Freshness freshness, absl::Status& warning);
  absl::StatusOr<LoadedPlan> LoadName(const ModelName& name, const PlanRequest& request,
                                      Freshness freshness, LoadFunction load);
  std::optional<std::pair<Release, LoadedPlan>> LoadOtherVersion(const ModelName& name,
                                                                 PlanRequest request,
                                                                 const Release& failed,
                                                                 bool may_go_back,
                                                                 LoadFunction load);
  bool RunsMixedVersions(const ModelName& name);
  void Remember(const ModelName& name, const Release& release, const PlanRequest& request,
                const LoadedPlan& loaded);

  const std::shared_ptr<RemoteSource> source_;
  const LoaderOptions options_;
  std::mutex mutex_;
  // By the whole name.
  std::map<std::string, Release> chosen_;
  // By the name with its member.
  std::map<std::string, NameStatus> running_;
  Refresher refresher_;
};

}  // namespace kiln
