#include "server/planning/checker.h"

#include "absl/strings/escaping.h"
#include "compiler/requests/self_check.h"
#include "plan_format/self_check.h"
#include "plan_format/service/wire.h"
#include "server/planning/replica_lease.h"
#include "server/support/log.h"
#include "server/workers/compiler.h"

namespace kiln {
namespace {

constexpr absl::Duration kPause = absl::Seconds(5);
constexpr size_t kMostRequests = 256;

// The interpreter is far slower than the compiler.
WorkerLimits ForOneCheck(WorkerLimits limits) {
  limits.workers = 1;
  limits.time *= 5;
  return limits;
}

}  // namespace

Checker::Checker(Database& database, FileStore& files, WorkerLimits limits)
    : database_(database),
      files_(files),
      worker_(ForOneCheck(std::move(limits)), stop_.get_token()),
      thread_(kPause, [this] {
        LogIfFailed("self_check", SaveRequests());
        LogIfFailed("self_check", ComputePending());
      }) {}

void Checker::Request(const PlanQuery& query) {
  const std::lock_guard lock(mutex_);
  if (requests_.size() < kMostRequests)
    requests_.try_emplace(SelfCheckKey(query.model, query.options), query);
  thread_.Wake();
}

absl::Status Checker::SaveRequests() {
  std::unique_lock lock(mutex_);
  const std::map<Digest, PlanQuery> requests = std::exchange(requests_, {});
  lock.unlock();
  if (requests.empty()) return absl::OkStatus();
  return database_.Change([&](Sql& sql) {
    for (const auto& [key, query] : requests) {
      sql.Run(
          "INSERT INTO checks (key, model, options, asked) SELECT $1, digest, $3, $4 FROM files "
          "WHERE digest = $2 "
          "ON CONFLICT DO NOTHING",
          key, query.model, SqlBlob{ToWire(query.options).SerializeAsString()}, absl::Now());
    }
  });
}

absl::Status Checker::ComputePending() {
  KILN_ASSIGN_OR_RETURN(const SqlRows pending, database_.Read([](Sql& sql) {
    // Plain options first: a release waits for those, and any device can ask for others.
    return sql.Run(
        "SELECT key, model, options FROM checks LEFT JOIN files ON digest = file "
        "WHERE failure = '' AND is_given = 0 AND coalesce(damaged, 1) = 1 ORDER BY "
        "length(options), asked LIMIT 16");
  }));
  for (const SqlRow& row : pending) {
    KILN_ASSIGN_OR_RETURN(const auto lease,
                          ReplicaLease::TryTake(database_, "check " + row.Text(0)));
    if (!lease) continue;
    v1::PlanOptions options;
    options.ParseFromString(row.Text(2));
    PlanQuery query = {row.Hash(1)};
    KILN_ASSIGN_OR_RETURN(query.options, FromWire(options));
    KILN_RETURN_IF_ERROR(Compute(row.Text(0), ConservativeQuery(query)));
    thread_.Wake();
    break;
  }
  return absl::OkStatus();
}

absl::Status Checker::Compute(const std::string& key, const PlanQuery& query) {
  const absl::StatusOr<std::string> check = ComputeSelfCheckInWorker(worker_, files_, query);
  if (absl::IsUnavailable(check.status())) return check.status();
  if (!check.ok()) {
    LogIfFailed("self_check", Annotate(check.status(), query.model.Hex()));
    return database_.Change([&](Sql& sql) {
      sql.Run("UPDATE checks SET failure = $2 WHERE key = $1", key,
              absl::CHexEscape(check.status().ToString()));
    });
  }
  const Digest digest = Digest::Of(*check);
  return files_.Add(FileKind::kCheck, digest, *check, [&](Sql& sql) {
    sql.Run("UPDATE checks SET file = $2 WHERE key = $1 AND is_given = 0", key, digest);
    return absl::OkStatus();
  });
}

absl::StatusOr<GivenCheck> ExamineGivenCheck(FileStore& files, WorkerPool& workers,
                                             const v1::NewMember& member) {
  GivenCheck check;
  KILN_ASSIGN_OR_RETURN(check.file, Digest::FromHex(member.self_check()));
  KILN_ASSIGN_OR_RETURN(check.query.model, Digest::FromHex(member.model()));
  KILN_ASSIGN_OR_RETURN(check.query.options, FromWire(member.check_options()));
  KILN_ASSIGN_OR_RETURN(const std::string bytes, files.Read(FileKind::kCheck, check.file));
  KILN_ASSIGN_OR_RETURN(
      const std::string file,
      NewWorkerAdvisor(workers, files, ConservativeQuery(check.query))->BuildPlan({}));
  KILN_ASSIGN_OR_RETURN(const Plan plan, DecodeIntactPlan(file));
  KILN_RETURN_IF_ERROR(SelfCheckInputs(bytes, plan).status());
  return check;
}

void AdoptGivenCheck(Sql& sql, const GivenCheck& check) {
  const PlanQuery& query = check.query;
  sql.Run(
      "INSERT INTO checks VALUES ($1, $2, $3, $4, '', 1, $5) ON CONFLICT (key) DO UPDATE SET file "
      "= $4, failure = '', is_given = 1",
      SelfCheckKey(query.model, query.options), query.model,
      SqlBlob{ToWire(query.options).SerializeAsString()}, check.file, absl::Now());
}

}  // namespace kiln
