#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "client/fetch/remote_source.h"
#include "client/loading/reporter.h"

namespace kiln {

// Fetches in the background what the loaded names will need: better plans, conservative ones and
// the next version. It also sends the reports. Destroying it cancels that work, which a later
// refresh continues. Thread-safe.
class Refresher {
 public:
  // About every `interval` it refreshes every name.
  Refresher(RemoteSource& source, Reporter& reporter, absl::Duration interval);

  // Refreshes the name now and from now on. `request` is for a model that is not a name.
  void Follow(const ModelName& name, const PlanRequest& request);
  void RefreshAll();
  // Does not wait for the reporter's next batch.
  void SendReports();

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
  Reporter& reporter_;
  const absl::Duration interval_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // Both by the whole name.
  std::map<std::string, Followed> followed_;
  std::set<std::string> due_;
  bool are_reports_due_ = false;
  bool is_busy_ = false;
  bool has_news_ = false;
  absl::Status failure_;
  std::jthread thread_;
};

}  // namespace kiln
