#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "client/fetch/remote_source.h"

namespace kiln {

// Fetches in the background what the loaded names will need: better plans, conservative ones and
// the next version. Destroying it cancels that work, which a later refresh continues. Thread-safe.
class Refresher {
 public:
  // After about `interval` without a refresh, it does one of every name.
  Refresher(RemoteSource& source, absl::Duration interval);

  // Refreshes the name now and from now on. `request` is for a model that is not a name.
  void Follow(const ModelName& name, const PlanRequest& request);
  void RefreshAll();
  // Replaces any report for the name that is still waiting. One that cannot be sent is dropped.
  void Send(const v1::DeviceReport& report);

  // Waits until it is idle. Says whether it has kept a newer plan or version since the last call,
  // or else why it failed, if it did.
  absl::StatusOr<bool> Await(absl::Duration timeout);

 private:
  struct Followed {
    ModelName name;
    // By member and options.
    std::map<std::string, std::pair<ModelName, PlanRequest>> loads;
  };

  void Serve(const std::stop_token& stop);
  absl::StatusOr<bool> Refresh(const Followed& followed, const std::stop_token& stop);
  // Keeps the plan, its checks and its conservative plan, and holds them for `holder` along with
  // `files`, which it adds them to.
  absl::StatusOr<FetchedPlan> Prefetch(const PlanRequest& request, const std::string& holder,
                                       std::set<std::string>& files);

  RemoteSource& source_;
  const absl::Duration interval_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // Both by the whole name.
  std::map<std::string, Followed> followed_;
  std::set<std::string> due_;
  std::map<std::string, v1::DeviceReport> reports_;
  bool is_busy_ = false;
  bool has_news_ = false;
  absl::Status failure_;
  std::jthread thread_;
};

}  // namespace kiln
