#include "server/planning/planner.h"

#include "compiler/tuning/session.h"
#include "plan_format/protocol/overload.h"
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
  metrics.AddGauge("compile_jobs", [this] {
    return workers_.jobs() + devices_workers_.jobs() + devices_queue_.waiting();
  });
  metrics.AddGauge("compile_waiters", [this] { return waiters_.inside(); });
}

absl::StatusOr<bool> Planner::Compile(const PlanQuery& query, const std::string& device) {
  const Digest key = RequestKey(query);
  if (const auto failure = failures_.Find(key.Hex());
      failure && absl::Now() - failure->time < kFailureLasts) {
    return failure->status;
  }
  const Gate::Pass devices_place = device.empty() ? nullptr : waiting_devices_.Enter();
  const Gate::Pass place = device.empty() || devices_place ? waiters_.Enter() : nullptr;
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
  absl::StatusOr<bool> compiled = TakeTurn(query, device);
  outcome.set_value(compiled.status());
  lock.lock();
  under_way_.erase(key);
  return compiled;
}

// Many devices may look like one, behind a proxy and with one token. So that one of them cannot
// hold up every release, each model counts as a caller of its own.
absl::StatusOr<bool> Planner::TakeTurn(const PlanQuery& query, const std::string& device) {
  if (device.empty()) return Lead(query, workers_);
  absl::StatusOr<bool> compiled;
  KILN_RETURN_IF_ERROR(devices_queue_.Run(query.model.Hex() + device, [&] {
    compiled = Lead(query, devices_workers_);
    return compiled.status();
  }));
  return compiled;
}

absl::StatusOr<bool> Planner::Lead(const PlanQuery& query, WorkerPool& workers) {
  const Digest key = RequestKey(query);
  KILN_RETURN_IF_ERROR(workers.CheckRoom());
  do {
    KILN_ASSIGN_OR_RETURN(const auto lease,
                          ReplicaLease::TryTake(database_, "compile " + key.Hex()));
    // After the lease, since its last holder may just have finished.
    KILN_ASSIGN_OR_RETURN(const auto pointer,
                          database_.Read([&](Sql& sql) { return FindRequest(sql, key); }));
    if (pointer && !pointer->is_outdated) return false;
    if (lease) {
      KILN_RETURN_IF_ERROR(Build(query, workers));
      return true;
    }
  } while (Sleep(kPoll, stop_));
  return absl::UnavailableError("the server is stopping");
}

absl::Status Planner::Build(const PlanQuery& query, WorkerPool& workers) {
  const absl::Time start = absl::Now();
  const absl::StatusOr<BuiltPlan> built =
      BuildFirstPlan(*NewWorkerCompiler(workers, files_, query),
                     *NewRequestStore(database_, files_, workers, query));
  const absl::StatusOr<NewPlan> added =
      built.ok() ? DescribePlan(files_, workers, query, *built) : built.status();
  if (!added.ok()) {
    if (WouldFailAgain(added.status())) {
      failures_.Put(RequestKey(query).Hex(), {added.status(), absl::Now()},
                    added.status().message().size());
    }
    return added.status();
  }
  KILN_RETURN_IF_ERROR(
      files_.Add(FileKind::kPlan, added->digest, built->file.view(), [&](Sql& sql) {
        const std::optional<Pointer> pointer = FindRequest(sql, RequestKey(query));
        if (!pointer || pointer->is_outdated)
          PointRequest(sql, query, *added, /*is_promotion=*/false);
        AddToCounter(sql, "compiles", 1);
        return absl::OkStatus();
      }));
  metrics_.Add("compiles", 1);
  Log("info", "compiled",
      {{"model", query.model.Hex()},
       {"device", DeviceLabel(query.gpu)},
       {"plan", added->digest.Hex()},
       {"seconds", absl::ToDoubleSeconds(absl::Now() - start)}});
  return absl::OkStatus();
}

}  // namespace kiln
