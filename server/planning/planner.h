#pragma once

#include <future>
#include <map>
#include <mutex>
#include <stop_token>

#include "plan_format/protocol/messages.h"
#include "server/planning/fair_queue.h"
#include "server/storage/file_store.h"
#include "server/support/metrics.h"
#include "server/workers/pool.h"

namespace kiln {

// Gives a request its first plan by this compiler, compiling once however many callers and replicas
// ask. Devices' compiles have as many workers again as `workers`, and never use those, so that they
// cannot hold up publishing or tuning. Thread-safe.
class Planner {
 public:
  Planner(Database& database, FileStore& files, WorkerPool& workers, Metrics& metrics,
          std::stop_token stop);

  // Afterwards the request points to a plan. True if this caller's compile made it.
  // `device` is empty for a tuner or an admin, and otherwise tells devices apart.
  absl::StatusOr<bool> Compile(const PlanQuery& query, const std::string& device = "");

 private:
  struct Failure {
    absl::Status status;
    absl::Time time;
  };

  absl::StatusOr<bool> TakeTurn(const PlanQuery& query, const std::string& device);
  absl::StatusOr<bool> Lead(const PlanQuery& query, WorkerPool& workers);
  absl::Status Build(const PlanQuery& query, WorkerPool& workers);

  Database& database_;
  FileStore& files_;
  WorkerPool& workers_;
  Metrics& metrics_;
  const std::stop_token stop_;
  WorkerPool devices_workers_{workers_.limits(), stop_};
  FairQueue devices_queue_{workers_.limits().workers, workers_.limits().queue, stop_};
  // Each waiting caller holds a thread. Devices leave some places to the others.
  Gate waiters_{1024};
  Gate waiting_devices_{768};
  // So that a fleet which asks for what cannot be compiled does not keep the workers busy.
  Lru<Failure> failures_{4 << 20};
  std::mutex mutex_;
  std::map<Digest, std::shared_future<absl::Status>> under_way_;
};

}  // namespace kiln
