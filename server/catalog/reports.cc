#include "server/catalog/reports.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "absl/strings/str_join.h"
#include "plan_format/protocol/histogram.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// The one that a device runs, a rollout's, and the one before.
constexpr int kVersionsPerDevice = 3;
// Every device's histogram is scaled to this, so that none outweighs another.
constexpr int64_t kHistogramWeight = 100;
constexpr size_t kMostCauses = 8;

// The part of a report that is kept.
v1::DeviceReport Condensed(v1::DeviceReport report) {
  report.clear_device_id();
  report.clear_gpu_info();
  report.clear_name();
  report.DiscardUnknownFields();
  report.set_plan(ShortText(report.plan()));
  TimeHistogram latencies(report.latencies());
  if (latencies.total() == 0 && report.latency_us() > 0)
    latencies.Add(TimeHistogram::BucketOf(report.latency_us()), 1);
  *report.mutable_latencies() = latencies.ScaledTo(kHistogramWeight).ToWire();
  report.set_latency_us(
      std::min(report.latency_us(), TimeHistogram::TimeAt(TimeHistogram::kBuckets)));
  if (report.failures().empty()) return report;
  v1::PlanFailure first;
  first.set_reason(ShortText(report.failures(0).reason()));
  first.set_is_outage(!IsFailing(report));
  report.clear_failures();
  *report.add_failures() = std::move(first);
  return report;
}

// Changes to the tallies, gathered so that each is written once.
class TallyChanges {
 public:
  explicit TallyChanges(Sql& sql) : sql_(sql) {}

  // With a sign of -1 it takes the report out again.
  void Add(const std::string& name, const DriverKey& from, const v1::DeviceReport& report,
           int64_t sign) {
    const auto [entry, is_new] = open_.try_emplace({name, report.version(), from});
    Open& open = entry->second;
    stored::Tally& sums = open.sums;
    if (is_new) {
      sums = FindTally(sql_, name, report.version(), from);
      open.latencies = TimeHistogram(sums.latencies());
      open.first_results = TimeHistogram(sums.first_results());
    }
    sums.set_devices(sums.devices() + sign);
    sums.set_runs(sums.runs() + sign * !report.is_not_running());
    sums.set_failing(sums.failing() + sign * IsFailing(report));
    sums.set_loads(sums.loads() + sign * report.loads());
    sums.set_failed_loads(sums.failed_loads() + sign * report.failed_loads());
    sums.set_failed_checks(sums.failed_checks() + sign * report.failed_checks());
    sums.set_crashes(sums.crashes() + sign * report.crashes());
    sums.set_timed_devices(sums.timed_devices() + sign * (report.latency_us() > 0));
    sums.set_latency_sum_ns(sums.latency_sum_ns() + sign * std::llround(report.latency_us() * 1e3));
    open.latencies.Add(TimeHistogram(report.latencies()), sign);
    if (report.first_result_us() > 0)
      open.first_results.Add(TimeHistogram::BucketOf(report.first_result_us()), sign);
    auto& causes = *sums.mutable_causes();
    for (const v1::PlanFailure& failure : report.failures()) {
      if (!causes.contains(failure.reason()) && causes.size() >= kMostCauses) continue;
      if ((causes[failure.reason()] += sign) <= 0) causes.erase(failure.reason());
    }
  }

  void Write() {
    for (auto& [key, open] : open_) {
      const auto& [name, version, from] = key;
      if (open.sums.devices() <= 0) {
        sql_.Run(
            "DELETE FROM tallies WHERE name = $1 AND version = $2 AND device_class = $3 "
            "AND driver = $4",
            name, version, from.device_class, from.driver);
        continue;
      }
      *open.sums.mutable_latencies() = open.latencies.ToWire();
      *open.sums.mutable_first_results() = open.first_results.ToWire();
      sql_.Run(
          "INSERT INTO tallies VALUES ($1, $2, $3, $4, $5, $6, $7, 1, $8) "
          "ON CONFLICT (name, version, device_class, driver) "
          "DO UPDATE SET runs = $6, failing = $7, revision = tallies.revision + 1, sums = $8",
          name, version, from.device_class, from.driver,
          ModelName::Parse(name).value_or(ModelName()).Whole().ToString(), open.sums.runs(),
          open.sums.failing(), SqlBlob{open.sums.SerializeAsString()});
    }
  }

 private:
  struct Open {
    stored::Tally sums;
    TimeHistogram latencies;
    TimeHistogram first_results;
  };

  Sql& sql_;
  std::map<std::tuple<std::string, uint32_t, DriverKey>, Open> open_;
};

// Takes a row's history out of the tallies, and returns it. The row has a class, a driver and a
// history.
stored::History Untally(const SqlRow& row, const std::string& name, TallyChanges& tallies) {
  stored::History history;
  history.ParseFromString(row.Text(2));
  for (const v1::DeviceReport& report : history.reports())
    tallies.Add(name, {row.Text(0), row.Text(1)}, report, -1);
  return history;
}

void AddToHistory(const v1::DeviceReport& report, stored::History& history) {
  auto& reports = *history.mutable_reports();
  const auto same = std::ranges::find(reports, report.version(), &v1::DeviceReport::version);
  if (same != reports.end()) reports.erase(same);
  if (!report.is_not_running()) {
    for (v1::DeviceReport& other : reports) other.set_is_not_running(true);
  }
  *reports.Add() = Condensed(report);
  if (reports.size() > kVersionsPerDevice)
    reports.erase(std::ranges::find_if(reports, &v1::DeviceReport::is_not_running));
}

// The row's own columns say what the device runs, and all that has failed on it.
void WriteHistory(Sql& sql, const TakenReport& taken, absl::Time time,
                  const stored::History& history) {
  v1::DeviceReport running;
  std::vector<std::string> failures;
  for (const v1::DeviceReport& report : history.reports()) {
    if (!report.is_not_running()) running = report;
    for (const v1::PlanFailure& failure : report.failures()) {
      failures.push_back(report.is_not_running()
                             ? absl::StrCat("version ", report.version(), ": ", failure.reason())
                             : failure.reason());
    }
  }
  sql.Run(
      "INSERT INTO device_histories VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) "
      "ON CONFLICT (device_id, name) DO UPDATE SET version = $5, plan = $6, latency_us = $7, "
      "failures = $8, reported = $9, history = $10",
      taken.report.device_id(), taken.name.ToString(), taken.from.device_class, taken.from.driver,
      running.version(), running.plan(), running.latency_us(), absl::StrJoin(failures, "; "), time,
      SqlBlob{history.SerializeAsString()});
}

void KeepReport(Sql& sql, const TakenReport& taken, absl::Time time, TallyChanges& tallies) {
  const v1::DeviceReport& report = taken.report;
  const std::string name = taken.name.ToString();
  stored::History history;
  if (const auto row = sql.Row("SELECT device_class, driver, history FROM device_histories "
                               "WHERE device_id = $1 AND name = $2",
                               report.device_id(), name)) {
    history = Untally(*row, name, tallies);
    // What it saw under another driver says nothing of this one.
    if (DriverKey{row->Text(0), row->Text(1)} != taken.from) {
      history.Clear();
      sql.Run("DELETE FROM device_histories WHERE device_id = $1 AND name = $2", report.device_id(),
              name);
    }
  }
  AddToHistory(report, history);
  for (const v1::DeviceReport& kept : history.reports()) tallies.Add(name, taken.from, kept, 1);
  WriteHistory(sql, taken, time, history);
}

void RecordReport(Sql& sql, const TakenReport& taken, TallyChanges& tallies) {
  const v1::DeviceReport& report = taken.report;
  if (!sql.Row("SELECT 1 FROM members WHERE name = $1 AND version = $2 AND member = $3",
               taken.name.release, report.version(), taken.name.member)) {
    return;
  }
  for (const v1::PlanFailure& failure : report.failures()) {
    if (failure.plan().empty()) continue;
    sql.Run(
        "INSERT INTO verdicts SELECT plan, $2, 'suspected', '', $3 FROM requests WHERE plan = $1 "
        "LIMIT 1 ON CONFLICT DO NOTHING",
        ShortText(failure.plan()), taken.from.driver, ShortText(failure.reason()));
  }
  KeepReport(sql, taken, WallTime(), tallies);
}

void TallySomeEarlierReports(Sql& sql) {
  TallyChanges tallies(sql);
  for (const SqlRow& row :
       sql.Run("DELETE FROM device_reports WHERE (device_id, name) IN "
               "(SELECT device_id, name FROM device_reports LIMIT 1000) RETURNING "
               "device_id, name, device_class, driver, version, plan, latency_us, failures, "
               "reported")) {
    TakenReport taken = {{row.Text(2), row.Text(3)},
                         ModelName::Parse(row.Text(1)).value_or(ModelName())};
    if (sql.Row("SELECT 1 FROM device_histories WHERE device_id = $1 AND name = $2 "
                "AND reported > $3",
                row.Text(0), taken.name.ToString(), row.Integer(8))) {
      continue;
    }
    v1::DeviceReport& report = taken.report;
    report.set_device_id(row.Text(0));
    report.set_version(row.Integer(4));
    report.set_plan(row.Text(5));
    report.set_latency_us(row.Real(6));
    if (!row.Text(7).empty()) report.add_failures()->set_reason(row.Text(7));
    KeepReport(sql, taken, absl::FromUnixMicros(row.Integer(8)), tallies);
  }
  tallies.Write();
}

}  // namespace

bool IsFailing(const v1::DeviceReport& report) {
  return !std::ranges::all_of(report.failures(), &v1::PlanFailure::is_outage);
}

void RecordReports(Sql& sql, std::span<const TakenReport> reports) {
  TallyChanges tallies(sql);
  for (const TakenReport& taken : reports) RecordReport(sql, taken, tallies);
  tallies.Write();
}

absl::Status TallyEarlierReports(Database& database) {
  const auto count = [](Sql& sql) { return sql.Number("SELECT 1 FROM device_reports LIMIT 1"); };
  for (;;) {
    KILN_ASSIGN_OR_RETURN(const int64_t waiting, database.Read(count));
    if (waiting == 0) return absl::OkStatus();
    KILN_RETURN_IF_ERROR(database.Transact(Access::kBookkeeping, TallySomeEarlierReports));
  }
}

void ForgetReportsBefore(Sql& sql, absl::Time time) {
  TallyChanges tallies(sql);
  for (const SqlRow& row :
       sql.Run("DELETE FROM device_histories WHERE (device_id, name) IN "
               "(SELECT device_id, name FROM device_histories WHERE reported < $1 LIMIT 10000) "
               "RETURNING device_class, driver, history, name",
               time)) {
    Untally(row, row.Text(3), tallies);
  }
  tallies.Write();
}

stored::Tally FindTally(Sql& sql, const std::string& name, uint32_t version,
                        const DriverKey& from) {
  stored::Tally tally;
  if (const auto row = sql.Row("SELECT sums FROM tallies WHERE name = $1 AND version = $2 "
                               "AND device_class = $3 AND driver = $4",
                               name, version, from.device_class, from.driver)) {
    tally.ParseFromString(row->Text(0));
  }
  return tally;
}

std::vector<DeviceHistory> ReadHistories(Sql& sql, const ModelName& tag, const DriverKey& from,
                                         absl::Time since) {
  std::vector<DeviceHistory> histories;
  for (const SqlRow& name : sql.Run("SELECT DISTINCT name FROM tallies WHERE whole_name = $1 "
                                    "AND device_class = $2 AND driver = $3",
                                    tag.ToString(), from.device_class, from.driver)) {
    const std::string member = ModelName::Parse(name.Text(0)).value_or(tag).member;
    for (const SqlRow& row :
         sql.Run("SELECT device_id, history, device_class, reported FROM device_histories "
                 "WHERE driver = $1 AND name = $2",
                 from.driver, name.Text(0))) {
      if (row.Text(2) != from.device_class || absl::FromUnixMicros(row.Integer(3)) < since)
        continue;
      histories.push_back({row.Text(0), member});
      histories.back().history.ParseFromString(row.Text(1));
    }
  }
  return histories;
}

std::vector<ReportingDriver> ListReportingDrivers(Sql& sql, const ModelName& tag) {
  std::vector<ReportingDriver> drivers;
  for (const SqlRow& row : sql.Run("SELECT device_class, driver, sum(revision) FROM tallies "
                                   "WHERE whole_name = $1 GROUP BY 1, 2",
                                   tag.ToString())) {
    drivers.push_back({{row.Text(0), row.Text(1)}, row.Integer(2)});
  }
  return drivers;
}

}  // namespace kiln
