#include "server/planning/planner.h"

#include "compiler/requests/tuning.h"
#include "plan_format/service/overload.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/ledger.h"
#include "server/catalog/requests.h"
#include "server/planning/replica_lease.h"
#include "server/planning/request_store.h"
#include "server/support/log.h"
#include "server/workers/compiler.h"

namespace kiln {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(50);
constexpr absl::Duration kFailureLasts = absl::Seconds(30);
constexpr absl::Duration kCrowdRetry = absl::Seconds(2);

bool WouldFailAgain(const absl::Status& status) {
  return !IsStorageFault(status) && !absl::IsNotFound(status) && !RetryAfterOf(status);
}

}  // namespace

Planner::Planner(Database& database, FileStore& files, WorkerPool& workers, Metrics& metrics,
                 std::stop_token stop)
    : database_(database),
      files_(files),
      workers_(workers),
      metrics_(metrics),
      stop_(std::move(stop)) {
  metrics.AddGauge("compile_jobs", [&workers] { return workers.jobs(); });
  metrics.AddGauge("compile_waiters", [this] { return waiters_.inside(); });
}

absl::StatusOr<bool> Planner::Compile(const PlanQuery& query) {
  const Digest key = RequestKey(query);
  if (const auto failure = failures_.Find(key.Hex());
      failure && absl::Now() - failure->time < kFailureLasts) {
    return failure->status;
  }
  const Gate::Pass place = waiters_.Enter();
  if (!place) return OverloadError("too many callers wait for compiles", kCrowdRetry);
  std::promise<absl::Status> outcome;
  std::unique_lock lock(mutex_);
  const auto [entry, leads] = under_way_.try_emplace(key, outcome.get_future());
  const std::shared_future<absl::Status> leaders = entry->second;
  lock.unlock();
  if (!leads) {
    KILN_RETURN_IF_ERROR(leaders.get());
    return false;
  }
  absl::StatusOr<bool> compiled = Lead(query);
  outcome.set_value(compiled.status());
  lock.lock();
  under_way_.erase(key);
  return compiled;
}

absl::StatusOr<bool> Planner::Lead(const PlanQuery& query) {
  const Digest key = RequestKey(query);
  KILN_RETURN_IF_ERROR(workers_.CheckRoom());
  do {
    KILN_ASSIGN_OR_RETURN(const auto lease,
                          ReplicaLease::TryTake(database_, "compile " + key.Hex()));
    // After the lease, since its last holder may just have finished.
    KILN_ASSIGN_OR_RETURN(const auto pointer,
                          database_.Read([&](Sql& sql) { return FindRequest(sql, key); }));
    if (pointer) return false;
    if (lease) {
      KILN_RETURN_IF_ERROR(Build(query));
      return true;
    }
  } while (Sleep(kPoll, stop_));
  return absl::UnavailableError("the server is stopping");
}

absl::Status Planner::Build(const PlanQuery& query) {
  const absl::Time start = absl::Now();
  const absl::StatusOr<std::string> file = BuildFirstPlan(
      *NewWorkerAdvisor(workers_, files_, query), *NewRequestStore(database_, files_, query));
  if (!file.ok()) {
    if (WouldFailAgain(file.status())) {
      failures_.Put(RequestKey(query).Hex(), {file.status(), absl::Now()},
                    file.status().message().size());
    }
    return file.status();
  }
  KILN_ASSIGN_OR_RETURN(const Plan plan, DecodeIntactPlan(*file));
  const Digest digest = Digest::Of(*file);
  KILN_RETURN_IF_ERROR(files_.Add(FileKind::kPlan, digest, *file, [&](Sql& sql) {
    if (!FindRequest(sql, RequestKey(query)))
      PointRequest(sql, query, digest, plan, /*is_promotion=*/false);
    AddToCounter(sql, "compiles", 1);
    return absl::OkStatus();
  }));
  metrics_.Add("compiles", 1);
  Log("info", "compiled",
      {{"model", query.model.Hex()},
       {"device", DeviceLabel(query.gpu)},
       {"plan", digest.Hex()},
       {"seconds", absl::ToDoubleSeconds(absl::Now() - start)}});
  return absl::OkStatus();
}

}  // namespace kiln
