#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "client/loading/early_build.h"
#include "client/loading/fallback_chain.h"
#include "client/loading/refresher.h"

namespace kiln {

struct LoaderOptions {
  // Otherwise a loader's first load of a name takes the version that is ready.
  bool switches_manually = false;
  bool sends_reports = false;
  absl::Duration refresh_interval = absl::Hours(1);
  // How long a first load waits to hear whether the kept version has been withdrawn. Looking up the
  // host, connecting with TLS and asking take up to six round trips, so this allows 800 ms each.
  absl::Duration start_patience = absl::Seconds(5);
};

// Opens the best device of that back end, or of any, for the loads that follow.
using OpenFunction = std::function<absl::StatusOr<GpuInfo>(std::optional<Backend>)>;

// What a load may do with its device, beside loading plans. Either may be empty.
struct DeviceHooks {
  // For a name whose back end is left open. The request's own device is then ignored.
  OpenFunction open;
  BuildFunction build_ahead;
};

// What a name runs. The plan is without its files.
struct NameStatus {
  LoadedPlan loaded;
  // Another version that Switch would take, or 0.
  uint32_t ready_version = 0;
  // Takes the times of its runs, for reports.
  std::shared_ptr<RunTimes> times;
};

// Takes an app from a model's name to a loaded, proven plan. A name keeps its version, for all the
// members of its release, until Switch or a load of Freshness::kLatest. Thread-safe.
class PlanLoader {
 public:
  PlanLoader(std::shared_ptr<RemoteSource> source, LoaderOptions options);

  // Calls `load` until a plan fits the device and passes, in this version or else another. If
  // none does, the error says why, and what `load` was last given must not be used.
  // Aborted if that leaves a member of the release at a different version: load them all again.
  absl::StatusOr<LoadedPlan> Load(PlanRequest request, Freshness freshness, LoadFunction load,
                                  const DeviceHooks& hooks = {});

  // Later loads take the version that is ready, if there is one. Returns whether there was.
  bool Switch(const ModelName& name);
  // NotFound unless it has been loaded.
  absl::StatusOr<NameStatus> StatusOf(const ModelName& name);
  // Counts a run, unless its time is 0. From then on the name is reported on, whatever the options
  // say: at once after the first call or one with 0, and else in the reporter's next batch.
  absl::Status Report(const ModelName& name, double latency_us);

  bool sends_reports() const { return options_.sends_reports; }
  Refresher& refresher() { return refresher_; }

 private:
  // A load whose version has been chosen.
  struct NameLoad {
    ModelName name;
    Release wanted;
    PlanRequest request;
    Freshness freshness;
    LoadFunction function;
    absl::Status warning;
    absl::Time start;
    // The device that reports and rollouts go by, whichever back end runs the plan.
    GpuInfo usual;
    // What has failed there, if this load is on another.
    std::vector<FailedPlan> failures_on_usual;
  };
  // Loads on another back end, given what is wrong on this one.
  using Elsewhere = std::function<std::optional<LoadedPlan>(const absl::Status& failure,
                                                            const FallbackChain& chain)>;

  absl::StatusOr<Release> Choose(const ModelName& name, const CallOptions& call,
                                 Freshness freshness, absl::Status& warning);
  // The first of the ready and the active version that the options allow and `latest`, if it is
  // set, has not withdrawn.
  std::optional<Release> ChooseKept(const ModelName& name, const std::optional<Release>& latest);
  // The server's answer if it comes soon, and else the last that the device has had.
  std::optional<Release> AskBriefly(const ModelName& name, const CallOptions& call,
                                    absl::Status& warning);
  // The version may have been chosen before the server knew of this driver. Then it is chosen
  // again.
  void SetUsualDevice(const GpuInfo& gpu, NameLoad& load);
  // Each of these two remembers what it loads. The first tries the offered plan on the faster back
  // ends and then turns to the second, for the usual one.
  absl::StatusOr<LoadedPlan> LoadOnBestBackend(NameLoad load, const OpenFunction& open);
  // If the offered plan is at fault, `elsewhere`, if set, is tried before any fallback.
  absl::StatusOr<LoadedPlan> LoadOnDevice(NameLoad load, const Elsewhere& elsewhere);
  // Only the plan that is offered for the request's device, and no fallback.
  std::optional<LoadedPlan> LoadOfferedPlan(NameLoad load);
  std::optional<std::pair<Release, LoadedPlan>> LoadOtherVersion(
      const ModelName& name, PlanRequest request, const Release& failed,
      const std::vector<Release>& earlier, LoadFunction load);
  // The versions to turn to after this one has failed so.
  std::vector<Release> FallbacksAfter(const ModelName& name, const Release& failed,
                                      const absl::Status& failure);
  // Keeps other users of the cache from evicting what the name needs at that release.
  void Hold(const std::string& purpose, const ModelName& name, const Release& release,
            const PlanRequest& request);
  // Those of the release's members that have been loaded. `mutex_` is held.
  std::vector<uint32_t> RunningVersions(const ModelName& name, const Release& release) const;
  bool RunsMixedVersions(const ModelName& name);
  // Returns the plan with its version and warning.
  LoadedPlan Remember(const NameLoad& load, const Release& release, LoadedPlan loaded);

  const std::shared_ptr<RemoteSource> source_;
  const LoaderOptions options_;
  std::mutex mutex_;
  // By the whole name.
  std::map<std::string, Release> chosen_;
  // By the name with its member.
  std::map<std::string, NameStatus> running_;
  // A server that has not answered one name is not waited for again for the next.
  absl::Time silent_until_ = absl::InfinitePast();
  Reporter reporter_;
  Refresher refresher_;
};

}  // namespace kiln
