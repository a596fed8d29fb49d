#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plan_format/support/periodic.h"
#include "server/catalog/ledger.h"
#include "server/rollouts/stages.h"
#include "server/rollouts/webhook.h"

namespace kiln {

// Takes the automatic rollouts on, and writes each decision to the audit log. Any number of
// replicas may do so at once: a decision counts only if what it was made for still stands.
class RolloutWatcher {
 public:
  // `webhook` may be empty.
  RolloutWatcher(Database& database, Ledger& ledger, absl::Duration interval,
                 const std::string& webhook);

 private:
  struct Proposal {
    // That of the progress that was considered.
    absl::Time changed;
    DriverStep step;
  };
  // By tag and driver: all that the last survey's outcome depended on.
  using Circumstances = std::map<std::string, std::string>;

  absl::Status MakeRound();
  absl::Status Watch(const AutomaticRollout& rollout, Circumstances& now);
  absl::Status Apply(Sql& sql, const AutomaticRollout& rollout,
                     const std::vector<Proposal>& proposals);
  void Record(Sql& sql, const AutomaticRollout& rollout, const char* action,
              const DriverProgress* progress);

  Database& database_;
  Ledger& ledger_;
  const std::unique_ptr<Webhook> webhook_;
  // Only the thread uses it.
  Circumstances surveyed_;
  Periodic thread_;
};

}  // namespace kiln
