#pragma once

#include <map>
#include <mutex>
#include <stop_token>

#include "plan_format/service/messages.h"
#include "server/storage/file_store.h"
#include "server/workers/pool.h"

namespace kiln {

// Computes self-checks in the background, with a worker of its own so that no compile waits for
// one. What a replica leaves pending, any other takes up. Thread-safe.
class Checker {
 public:
  Checker(Database& database, FileStore& files, WorkerLimits limits);
  ~Checker() { stop_.request_stop(); }

  // Returns at once. The device of the query does not matter.
  void Request(const PlanQuery& query);

 private:
  absl::Status SaveRequests();
  absl::Status ComputePending();
  absl::Status Compute(const std::string& key, const PlanQuery& query);

  Database& database_;
  FileStore& files_;
  std::stop_source stop_;
  WorkerPool worker_;
  std::mutex mutex_;
  std::map<Digest, PlanQuery> requests_;
  Periodic thread_;
};

// A publisher's own self-check.
struct GivenCheck {
  Digest file;
  PlanQuery query;
};
// Refuses one that does not fit the member's model.
absl::StatusOr<GivenCheck> ExamineGivenCheck(FileStore& files, WorkerPool& workers,
                                             const v1::NewMember& member);
// It takes the place of the computed one.
void AdoptGivenCheck(Sql& sql, const GivenCheck& check);

}  // namespace kiln
