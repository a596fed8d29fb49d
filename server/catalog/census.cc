#include "server/catalog/census.h"

#include <algorithm>

#include "compiler/compiler.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/garbage.h"
#include "server/support/log.h"

namespace kiln {
namespace {

constexpr absl::Duration kCountEvery = absl::Minutes(5);
constexpr absl::Duration kCountIsFreshFor = absl::Seconds(5);
constexpr absl::Duration kPatienceForCount = absl::Milliseconds(30);
constexpr int64_t kRowsOfSmallTable = 1000;

bool IsSmallCatalog(Sql& sql) {
  return std::ranges::all_of(std::array{"files", "requests", "tuning_records", "device_histories"},
                             [&](const char* table) {
                               return !sql.Row(
                                   absl::StrCat("SELECT 1 FROM ", table, " LIMIT 1 OFFSET $1"),
                                   kRowsOfSmallTable);
                             });
}

v1::Stats CountFiles(Sql& sql) {
  v1::Stats stats;
  for (const SqlRow& row :
       sql.Run("SELECT kind, count(*), sum(size) FROM stored_files GROUP BY kind")) {
    if (row.Text(0) == "model") {
      stats.set_models(row.Integer(1));
      stats.set_model_bytes(row.Integer(2));
    } else if (row.Text(0) == "plan") {
      stats.set_plans(row.Integer(1));
      stats.set_plan_bytes(row.Integer(2));
    }
  }
  stats.set_cache_bytes(EvictableBytes(sql));
  stats.set_tuning_records(sql.Number("SELECT count(*) FROM tuning_records"));
  return stats;
}

std::map<std::string, v1::DeviceClassState> CountByClass(Sql& sql) {
  using State = v1::DeviceClassState;
  std::map<std::string, State> classes;
  for (const auto& [counted, set] :
       {std::pair("count(DISTINCT device_id) FROM device_histories", &State::set_devices),
        {"count(*) FROM requests", &State::set_plans},
        {"count(*) FROM requests WHERE tuned_by != ''", &State::set_tuned},
        {"count(*) FROM tuning_records", &State::set_records},
        {"count(*) FROM requests JOIN verdicts USING (plan) WHERE state = 'withdrawn'",
         &State::set_withdrawn}}) {
    for (const SqlRow& row : sql.Run(absl::StrCat("SELECT device_class, ", counted, " GROUP BY 1")))
      (classes[row.Text(0)].*set)(row.Integer(1));
  }
  return classes;
}

// ListWork is the same for one driver.
v1::TuningQueue ReadQueue(Sql& sql) {
  v1::TuningQueue queue;
  for (const SqlRow& row : sql.Run(R"sql(
      SELECT plan, model, device, demand, is_suspected, needs_proof, needs_tuning, count(*) OVER ()
      FROM (
        SELECT plan, model, device, demand, key,
          CASE WHEN plan IN (SELECT plan FROM verdicts WHERE state = 'suspected')
               THEN 1 ELSE 0 END AS is_suspected,
          CASE WHEN plan IN (SELECT plan FROM verdicts WHERE state != 'suspected')
               THEN 0 ELSE 1 END AS needs_proof,
          CASE WHEN tuned_by = $1 OR pinned = 1 THEN 0 ELSE 1 END AS needs_tuning
        FROM requests WHERE device_class IN (SELECT device_class FROM drivers)) AS work
      WHERE is_suspected + needs_proof + needs_tuning > 0
      ORDER BY is_suspected DESC, demand DESC, key LIMIT 100)sql",
                                   kCompilerVersion)) {
    v1::QueuedPlan& plan = *queue.add_plans();
    plan.set_plan(row.Text(0));
    plan.set_model(row.Text(1));
    plan.set_device(row.Text(2));
    plan.set_requests(row.Integer(3));
    plan.set_suspected(row.Integer(4) != 0);
    plan.set_needs_proof(row.Integer(5) != 0);
    plan.set_needs_tuning(row.Integer(6) != 0);
    queue.set_waiting(row.Integer(7));
  }
  return queue;
}

CatalogTotals CountAll(Sql& sql) {
  CatalogTotals totals = {CountFiles(sql), CountByClass(sql), ReadQueue(sql)};
  totals.stats.set_counted_unix_us(absl::ToUnixMicros(WallTime()));
  totals.queue.set_counted_unix_us(totals.stats.counted_unix_us());
  return totals;
}

bool IsFresh(const CatalogTotals& totals) {
  // The clock may have been set back.
  const absl::Time counted = absl::FromUnixMicros(totals.stats.counted_unix_us());
  return absl::AbsDuration(WallTime() - counted) < kCountIsFreshFor;
}

}  // namespace

Census::Census(Database& database)
    : database_(database), thread_(kCountEvery, [this] {
        // Callers go on waking this thread while it counts.
        if (const std::lock_guard lock(mutex_); last_ && IsFresh(*last_)) return;
        LogIfFailed("census", CountNow().status());
      }) {
  thread_.Wake();
}

absl::StatusOr<std::shared_ptr<const CatalogTotals>> Census::Totals() {
  KILN_ASSIGN_OR_RETURN(const bool is_small, database_.Read(IsSmallCatalog));
  if (std::unique_lock lock(mutex_); last_ && !is_small) {
    if (!IsFresh(*last_)) thread_.Wake();
    counted_.wait_for(lock, ToWait(kPatienceForCount), [&] { return IsFresh(*last_); });
    return last_;
  }
  return CountNow();
}

absl::StatusOr<std::shared_ptr<const CatalogTotals>> Census::CountNow() {
  KILN_ASSIGN_OR_RETURN(CatalogTotals totals, database_.Read(CountAll));
  const std::lock_guard lock(mutex_);
  counted_.notify_all();
  return last_ = std::make_shared<const CatalogTotals>(std::move(totals));
}

}  // namespace kiln
