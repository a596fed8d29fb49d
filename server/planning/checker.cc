#include "server/planning/checker.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/time/clock.h"
#include "compiler/tuning/record_text.h"
#include "plan_format/support/status_macros.h"
#include "server/planning/replica_lease.h"
#include "server/support/log.h"
#include "server/workers/compiler.h"

namespace kiln {
namespace {

constexpr int kWorkers = 3;
constexpr absl::Duration kSlowAfter = absl::Seconds(2);
constexpr absl::Duration kLookForRemovalEvery = absl::Seconds(1);
// Any device can ask for other shapes and formats.
constexpr int kMostTasksPerModel = 64;

// The interpreter is far slower than the compiler.
WorkerLimits ForChecks(WorkerLimits limits) {
  limits.workers = kWorkers;
  limits.time *= 5;
  return limits;
}

bool IsPlain(const PlanOptions& options) {
  return CanonicalForm(OptionsOfResults(options)) == CanonicalForm(PlanOptions());
}

absl::StatusOr<std::string> RunInWorker(WorkerPool& workers, FileStore& files,
                                        const CheckSource& source, WorkerPool::Watch watch) {
  if (!source.is_of_kernels()) return ComputeSelfCheckInWorker(workers, files, source.query, watch);
  KILN_ASSIGN_OR_RETURN(const std::vector<RecordLine> lines, ParseRecords(source.records));
  TuningRecords records;
  for (const RecordLine& line : lines) records[line.key] = line.record;
  return BuildCheckInWorker(workers, files, source.query, records, watch);
}

}  // namespace

Checker::Checker(Database& database, FileStore& files, WorkerLimits limits)
    : database_(database),
      files_(files),
      workers_(ForChecks(std::move(limits)), stop_.get_token()) {
  for (int i = 0; i < kWorkers; ++i) threads_.emplace_back([this] { Serve(); });
}

void Checker::Request(CheckSource source) {
  const std::lock_guard lock(mutex_);
  int of_model = 0;
  for (const Task& task : tasks_) {
    if (task.source.key == source.key) return;
    if (task.source.query.model == source.query.model) ++of_model;
  }
  if (of_model >= kMostTasksPerModel && (source.is_of_kernels() || !IsPlain(source.query.options)))
    return;
  tasks_.push_back({std::move(source)});
  changed_.notify_all();
}

void Checker::Serve() {
  std::unique_lock lock(mutex_);
  auto task = tasks_.end();
  while (changed_.wait(lock, stop_.get_token(), [&] {
    return (task = ChooseTask()) != tasks_.end();
  }) && !stop_.stop_requested()) {
    task->is_running = true;
    lock.unlock();
    const absl::Status status = Compute(*task);
    if (!absl::IsCancelled(status)) LogIfFailed("self_check", status);
    lock.lock();
    task->is_running = false;
    if (absl::IsCancelled(status)) {
      task->is_slow = true;
    } else {
      tasks_.erase(task);
    }
    changed_.notify_all();
  }
}

// Of the model with the fewest under way; then plain options, which every release waits for.
std::list<Checker::Task>::iterator Checker::ChooseTask() {
  std::map<Digest, int> running;
  for (const Task& task : tasks_) running[task.source.query.model] += task.is_running ? 1 : 0;
  const auto rank = [&](const Task& task) {
    const PlanQuery& query = task.source.query;
    const bool must_wait = task.is_running || (task.is_slow && !HasRoomForSlow(query.model));
    return std::tuple(must_wait, running[query.model], !IsPlain(query.options));
  };
  const auto best = std::ranges::min_element(tasks_, {}, rank);
  return best == tasks_.end() || std::get<0>(rank(*best)) ? tasks_.end() : best;
}

bool Checker::HasRoomForSlow(const Digest& model) const {
  int slow = 0;
  for (const Task& task : tasks_) {
    if (!task.is_running || !task.is_slow) continue;
    if (task.source.query.model == model) return false;
    ++slow;
  }
  return slow < kWorkers - 1;
}

absl::Status Checker::Compute(Task& task) {
  const CheckSource& source = task.source;
  KILN_ASSIGN_OR_RETURN(const auto lease, ReplicaLease::TryTake(database_, "check " + source.key));
  // After the lease, since its last holder may just have finished.
  KILN_ASSIGN_OR_RETURN(const auto done,
                        database_.Read([&](Sql& sql) { return FindCheck(sql, source.key); }));
  if (!lease || (done && !done->is_due_again)) return absl::OkStatus();

  const absl::Time start = absl::Now();
  absl::Time looked = start;
  const auto watch = [&] {
    const absl::Time now = absl::Now();
    if (!task.is_slow && now - start > kSlowAfter) {
      const std::lock_guard lock(mutex_);
      task.is_slow = HasRoomForSlow(source.query.model);
      if (!task.is_slow) return absl::CancelledError("");
    }
    if (now - looked < kLookForRemovalEvery) return absl::OkStatus();
    looked = now;
    const absl::Status model = files_.Find(source.query.model).status();
    return absl::IsNotFound(model) ? model : absl::OkStatus();
  };
  return Save(source, RunInWorker(workers_, files_, source, watch));
}

absl::Status Checker::Save(const CheckSource& source, const absl::StatusOr<std::string>& check) {
  if (check.ok()) {
    const Digest digest = Digest::Of(*check);
    return files_.Add(FileKind::kCheck, digest, *check, [&](Sql& sql) {
      SaveCheck(sql, source, {digest.Hex()});
      return absl::OkStatus();
    });
  }
  const absl::Status& status = check.status();
  // The model has been removed, or found damaged.
  if (absl::IsNotFound(status)) return absl::OkStatus();
  if (absl::IsUnavailable(status) || absl::IsCancelled(status)) return status;
  KILN_RETURN_IF_ERROR(database_.Change(
      [&](Sql& sql) { SaveCheck(sql, source, {.failure = std::string(status.message())}); }));
  return Annotate(status, source.query.model.Hex());
}

}  // namespace kiln
