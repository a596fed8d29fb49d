#pragma once

#include <future>
#include <map>
#include <mutex>
#include <stop_token>

#include "plan_format/service/messages.h"
#include "server/storage/file_store.h"
#include "server/support/metrics.h"
#include "server/workers/pool.h"

namespace kiln {

// Gives a request its first plan, compiling once however many callers and replicas ask.
// Thread-safe.
class Planner {
 public:
  Planner(Database& database, FileStore& files, WorkerPool& workers, Metrics& metrics,
          std::stop_token stop);

  // Afterwards the request points to a plan. True if this caller's compile made it.
  absl::StatusOr<bool> Compile(const PlanQuery& query);

 private:
  struct Failure {
    absl::Status status;
    absl::Time time;
  };

  absl::StatusOr<bool> Lead(const PlanQuery& query);
  absl::Status Build(const PlanQuery& query);

  Database& database_;
  FileStore& files_;
  WorkerPool& workers_;
  Metrics& metrics_;
  const std::stop_token stop_;
  // Each waiting caller holds a thread.
  Gate waiters_{1024};
  // So that a fleet which asks for what cannot be compiled does not keep the workers busy.
  Lru<Failure> failures_{4 << 20};
  std::mutex mutex_;
  std::map<Digest, std::shared_future<absl::Status>> under_way_;
};

}  // namespace kiln
