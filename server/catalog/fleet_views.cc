#include "server/catalog/fleet_views.h"

#include <algorithm>
#include <functional>
#include <map>

#include "plan_format/protocol/histogram.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/pages.h"
#include "server/catalog/reports.h"
#include "server/catalog/requests.h"

namespace kiln {
namespace {

constexpr int64_t kGridRows = 40;
constexpr int64_t kGridColumns = 8;

void ListVersionsInUse(Sql& sql, const std::string& device_class, v1::ListDevicesResponse& list) {
  // A version that fails on every device is listed too, though none runs it.
  std::map<std::pair<std::string, int64_t>, stored::Tally> versions;
  for (const SqlRow& row : sql.Run(R"sql(
      SELECT name, version, sums FROM tallies
      WHERE device_class = $1 AND runs + failing > 0 AND (name, version) IN (
        SELECT DISTINCT name, version FROM tallies WHERE device_class = $1 AND runs + failing > 0
        ORDER BY name, version LIMIT 50))sql",
                                   device_class)) {
    stored::Tally tally;
    tally.ParseFromString(row.Text(2));
    stored::Tally& sum = versions[{row.Text(0), row.Integer(1)}];
    sum.set_runs(sum.runs() + tally.runs());
    sum.set_failing(sum.failing() + tally.failing());
    sum.set_timed_devices(sum.timed_devices() + tally.timed_devices());
    sum.set_latency_sum_ns(sum.latency_sum_ns() + tally.latency_sum_ns());
  }
  for (const auto& [key, sum] : versions) {
    v1::VersionInUse& use = *list.add_versions();
    use.set_device_class(device_class);
    use.set_name(key.first);
    use.set_version(key.second);
    use.set_devices(sum.runs());
    use.set_with_failures(sum.failing());
    use.set_mean_latency_us(static_cast<double>(sum.latency_sum_ns()) / 1e3 /
                            std::max(static_cast<double>(sum.timed_devices()), 1.0));
  }
}

void ListReports(Sql& sql, const std::string& device_class, v1::ListDevicesResponse& list) {
  for (const SqlRow& row : sql.Run(R"sql(
      SELECT device_id, name, version, plan, driver, latency_us, reported, failures
      FROM device_histories WHERE device_class = $1 ORDER BY reported DESC LIMIT $2)sql",
                                   device_class, kLongPage - list.reports_size())) {
    v1::DeviceState& state = *list.add_reports();
    state.set_device_id(row.Text(0));
    state.set_name(row.Text(1));
    state.set_version(row.Integer(2));
    state.set_plan(row.Text(3));
    state.set_driver(row.Text(4));
    state.set_latency_us(row.Real(5));
    state.set_reported_unix_us(row.Integer(6));
    state.set_failures(row.Text(7));
  }
}

// A page starts after a class, or after one of its drivers, in the order of the devices' names.
std::string DeviceOfClass(Sql& sql, const std::string& device_class) {
  const auto row = sql.Row("SELECT device FROM drivers WHERE device_class = $1", device_class);
  return row ? row->Text(0) : "";
}

// The versions that tags and their rollouts have, as a release, a member, a tag, a version and a
// model.
SqlRows ReadGridColumns(Sql& sql, const std::string& release) {
  return sql.Run(R"sql(
      SELECT t.name, member, tag, m.version, model
      FROM (SELECT * FROM tags WHERE name >= $1 AND $1 IN ('', name) ORDER BY name, tag LIMIT $2) t
      JOIN members m ON m.name = t.name AND m.version IN (t.version, t.candidate)
      ORDER BY 1, 3, 2, 4 LIMIT $2)sql",
                 release, kGridColumns + 1);
}

// `cell` has its driver.
void FillCell(Sql& sql, const SqlRow& column, v1::GridCell& cell) {
  cell.set_name(ModelName{column.Text(0), column.Text(1), column.Text(2)}.ToString());
  cell.set_version(column.Integer(3));
  const auto row =
      sql.Row(R"sql(
      SELECT (SELECT sums FROM tallies
              WHERE name = $1 AND version = $2 AND device_class = $3 AND driver = $4),
        plan, tuned_by, (SELECT state FROM verdicts v WHERE v.plan = r.plan AND driver = $4)
      FROM (SELECT 1 AS one) AS always LEFT JOIN (
        SELECT plan, tuned_by FROM requests WHERE model = $5 AND device_class = $3
        ORDER BY demand DESC, key LIMIT 1) r ON one = 1)sql",
              cell.name(), cell.version(), cell.device_class(), cell.driver(), column.Text(4));
  if (!row) return;
  stored::Tally tally;
  tally.ParseFromString(row->Text(0));
  cell.set_runs(tally.runs());
  cell.set_failing(tally.failing());
  cell.set_latency_us(TimeHistogram(tally.latencies()).Quantile(0.5));
  cell.set_plan(row->Text(1));
  cell.set_tuned(!row->Text(2).empty());
  cell.set_proven(row->Text(3) == "proven");
  cell.set_withdrawn(row->Text(3) == "withdrawn");
}

void AddLatencies(const v1::Histogram& wire, v1::ReportSums& sums) {
  const TimeHistogram latencies(wire);
  sums.set_latency_us(latencies.Quantile(0.5));
  sums.set_latency_p99_us(latencies.Quantile(0.99));
  for (int i = 0; i < wire.counts_size(); ++i) {
    v1::LatencyBucket& bucket = *sums.add_latencies();
    bucket.set_below_us(TimeHistogram::TimeAt(wire.first_bucket() + i + 1));
    bucket.set_percent(100.0 * wire.counts(i) / static_cast<double>(latencies.total()));
  }
}

}  // namespace

absl::StatusOr<v1::ListDevicesResponse> ListDevices(Sql& sql, const CatalogTotals& totals,
                                                    const v1::ListDevicesRequest& request) {
  KILN_ASSIGN_OR_RETURN(const std::string prefix, ParseDigestPrefix(request.device_class()));
  KILN_ASSIGN_OR_RETURN(const std::string after, ParseDigestPrefix(request.page()));
  SqlRows rows = sql.Run(
      absl::StrCat("SELECT device_class, device, count(*), max(last_seen) FROM drivers "
                   "WHERE (device, device_class) > ($1, $2) AND ",
                   prefix.empty() ? "$3 = ''" : "device_class >= $3 AND device_class < $3 || 'g'",
                   " GROUP BY device, device_class ORDER BY device, device_class LIMIT $4"),
      DeviceOfClass(sql, after), after, prefix, kShortPage + 1);
  v1::ListDevicesResponse list;
  if (CutPage(rows, kShortPage)) list.set_next_page(rows.back().Text(0));
  for (const SqlRow& row : rows) {
    const std::string& device_class = row.Text(0);
    v1::DeviceClassState& state = *list.add_classes();
    if (const auto counted = totals.classes.find(device_class); counted != totals.classes.end())
      state = counted->second;
    state.set_device_class(device_class);
    state.set_device(row.Text(1));
    state.set_drivers(row.Integer(2));
    state.set_last_seen_unix_us(row.Integer(3));
    ListVersionsInUse(sql, device_class, list);
    if (!prefix.empty()) ListReports(sql, device_class, list);
  }
  return list;
}

absl::StatusOr<v1::Grid> ShowGrid(Sql& sql, const v1::ShowGridRequest& request) {
  if (!request.release().empty()) KILN_RETURN_IF_ERROR(CheckName("release", request.release()));
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> after, SplitPage(request.page(), 2));
  v1::Grid grid;
  SqlRows columns = ReadGridColumns(sql, request.release());
  if (columns.empty() && !request.release().empty())
    return absl::NotFoundError("no tag points to a version of " + request.release());
  grid.set_has_more_models(CutPage(columns, kGridColumns));
  SqlRows rows = sql.Run(
      "SELECT device_class, driver FROM drivers WHERE (device, device_class, driver) > "
      "($1, $2, $3) ORDER BY device, device_class, driver LIMIT $4",
      DeviceOfClass(sql, after[0]), after[0], after[1], kGridRows + 1);
  if (CutPage(rows, kGridRows)) grid.set_next_page(rows.back().Text(0) + "," + rows.back().Text(1));
  for (const SqlRow& row : rows) {
    const DriverLabels labels = LabelsOf(sql, {row.Text(0), row.Text(1)});
    for (const SqlRow& column : columns) {
      v1::GridCell& cell = *grid.add_cells();
      cell.set_device_class(row.Text(0));
      cell.set_driver(row.Text(1));
      cell.set_device(labels.device);
      cell.set_driver_name(labels.driver);
      FillCell(sql, column, cell);
    }
  }
  return grid;
}

absl::StatusOr<v1::ReportSums> ShowReports(Sql& sql, const v1::ShowReportsRequest& request) {
  KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request.name()));
  KILN_ASSIGN_OR_RETURN(const DriverKey from,
                        FindDriver(sql, {request.device_class(), request.driver()}));
  const stored::Tally tally = FindTally(sql, name.ToString(), request.version(), from);
  const DriverLabels labels = LabelsOf(sql, from);
  v1::ReportSums sums;
  sums.set_device(labels.device);
  sums.set_driver_name(labels.driver);
  sums.set_devices(tally.devices());
  sums.set_runs(tally.runs());
  sums.set_failing(tally.failing());
  sums.set_loads(tally.loads());
  sums.set_failed_loads(tally.failed_loads());
  sums.set_failed_checks(tally.failed_checks());
  sums.set_crashes(tally.crashes());
  sums.set_first_result_us(TimeHistogram(tally.first_results()).Quantile(0.5));
  AddLatencies(tally.latencies(), sums);
  for (const auto& [text, devices] : tally.causes()) {
    v1::FailureCause& cause = *sums.add_causes();
    cause.set_cause(text);
    cause.set_devices(devices);
  }
  std::sort(sums.mutable_causes()->begin(), sums.mutable_causes()->end(),
            [](const v1::FailureCause& a, const v1::FailureCause& b) {
              return std::pair(b.devices(), a.cause()) < std::pair(a.devices(), b.cause());
            });
  return sums;
}

}  // namespace kiln
