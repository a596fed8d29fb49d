#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/service/admin.pb.h"
#include "plan_format/support/periodic.h"
#include "server/storage/database.h"

namespace kiln {

// All that takes a pass over the catalog to know.
struct CatalogTotals {
  // Without the counters and the limit.
  v1::Stats stats;
  // By class: its devices, plans and records.
  std::map<std::string, v1::DeviceClassState> classes;
  v1::TuningQueue queue;
};

// Keeps those passes out of the calls. A small catalog is counted for each caller. A large one is
// counted in the background: every five minutes, and as a caller finds the count 5 s old.
// Thread-safe.
class Census {
 public:
  explicit Census(Database& database);

  // It waits only a moment for a new count, unless there has been none yet.
  absl::StatusOr<std::shared_ptr<const CatalogTotals>> Totals();
  absl::StatusOr<std::shared_ptr<const CatalogTotals>> CountNow();

 private:
  Database& database_;
  std::mutex mutex_;
  std::condition_variable counted_;
  std::shared_ptr<const CatalogTotals> last_;
  Periodic thread_;
};

}  // namespace kiln
