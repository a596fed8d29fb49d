#include "client/loading/reporter.h"

#include <algorithm>
#include <utility>

#include "plan_format/support/environment.h"

namespace kiln {
namespace {

constexpr char kReportsNote[] = "reports";
constexpr int kMostReports = 32;
constexpr int kMostReportedFailures = 4;
constexpr size_t kLongestReason = 300;
// Past this a histogram is halved, so that recent runs outweigh those of long ago.
constexpr int64_t kMostCountedRuns = 1 << 16;
constexpr int kBurstOfBatches = 12;

v1::DeviceReport ReportOf(const LoadOutcome& outcome) {
  v1::DeviceReport report;
  report.set_gpu_info(EncodeGpuInfo(outcome.gpu));
  report.set_name(outcome.name.ToString());
  report.set_version(outcome.version);
  if (outcome.plan.ok()) report.set_plan(outcome.plan->Hex());
  report.set_is_not_running(!outcome.plan.ok());
  report.set_loads(1);
  report.set_failed_loads(outcome.plan.ok() ? 0 : 1);
  for (const auto& [plan, status] : outcome.failures) {
    if (absl::IsDataLoss(status)) report.set_failed_checks(1);
    if (absl::IsAborted(status)) report.set_crashes(1);
    if (report.failures_size() == kMostReportedFailures) continue;
    v1::PlanFailure& failure = *report.add_failures();
    failure.set_plan(plan.Hex());
    failure.set_reason(std::string(status.message().substr(0, kLongestReason)));
  }
  if (const absl::Status& status = outcome.plan.status();
      !status.ok() && outcome.failures.empty()) {
    v1::PlanFailure& failure = *report.add_failures();
    failure.set_reason(std::string(status.message().substr(0, kLongestReason)));
    failure.set_is_outage(IsOutage(status) || absl::IsUnauthenticated(status));
  }
  return report;
}

bool IsOfSameVersion(const v1::DeviceReport& a, const v1::DeviceReport& b) {
  return a.name() == b.name() && a.version() == b.version();
}

// Puts what was seen `before` into a later report on the same version.
void AddEarlier(const v1::DeviceReport& before, v1::DeviceReport& report) {
  if (before.gpu_info() != report.gpu_info() || before.device_id() != report.device_id()) return;
  if (report.loads() == 0) {
    *report.mutable_failures() = before.failures();
    report.set_is_not_running(before.is_not_running());
  }
  report.set_loads(report.loads() + before.loads());
  report.set_failed_loads(report.failed_loads() + before.failed_loads());
  report.set_failed_checks(report.failed_checks() + before.failed_checks());
  report.set_crashes(report.crashes() + before.crashes());
  if (report.first_result_us() == 0) report.set_first_result_us(before.first_result_us());
  if (before.plan() != report.plan()) return;
  TimeHistogram latencies(report.latencies());
  latencies.Add(TimeHistogram(before.latencies()));
  if (latencies.total() > kMostCountedRuns) latencies = latencies.ScaledTo(kMostCountedRuns / 2);
  *report.mutable_latencies() = latencies.ToWire();
}

void AddToNote(v1::DeviceReport report, notes::Reports& note) {
  auto& entries = *note.mutable_entries();
  const bool is_load = report.loads() > 0;
  const auto same = std::ranges::find_if(
      entries, [&](const auto& entry) { return IsOfSameVersion(entry.report(), report); });
  if (same != entries.end()) {
    AddEarlier(same->report(), report);
    entries.erase(same);
  }
  for (notes::Reports::Entry& other : entries) {
    if (!is_load || other.report().name() != report.name()) continue;
    if (!report.is_not_running()) other.mutable_report()->set_is_not_running(true);
    // A version that has failed is not tried again, and a server may lose what it had just taken.
    if (other.report().failed_loads() > 0) other.set_is_sent(false);
  }
  // The server would take one from an earlier driver for the device's present state.
  entries.erase(std::remove_if(entries.begin(), entries.end(),
                               [&](const notes::Reports::Entry& other) {
                                 return other.report().name() == report.name() &&
                                        other.report().gpu_info() != report.gpu_info();
                               }),
                entries.end());
  report.set_latency_us(TimeHistogram(report.latencies()).Quantile(0.5));
  *entries.Add()->mutable_report() = std::move(report);
  if (entries.size() > kMostReports) entries.erase(entries.begin());
}

// A time that the rate cannot have led to shows that the clock has been set back.
absl::Time NextBatchDue(const notes::Reports& note) {
  const absl::Time now = WallTime();
  const absl::Time due = absl::FromUnixMicros(note.due_unix_us());
  return due < now || due > now + 2 * kBurstOfBatches * Reporter::kBatchEvery ? now : due;
}

}  // namespace

absl::StatusOr<bool> Reporter::Allow(const ModelName& name) {
  const std::lock_guard lock(mutex_);
  if (allowed_.empty() && source_.releases().DeviceId().empty()) {
    return absl::FailedPreconditionError(
        "a report needs a device identity, or a cache folder to keep one in");
  }
  return allowed_.insert(name.ToString()).second;
}

std::shared_ptr<RunTimes> Reporter::Note(const LoadOutcome& outcome) {
  Unkept added = {ReportOf(outcome)};
  {
    const std::lock_guard lock(mutex_);
    const auto same = std::ranges::find_if(
        unkept_, [&](const Unkept& each) { return IsOfSameVersion(each.report, added.report); });
    if (same != unkept_.end()) {
      AddEarlier(same->report, added.report);
      added.times = same->times;
      unkept_.erase(same);
    }
    unkept_.push_back(added);
  }
  // The process may not live to the next batch.
  Keep();
  return added.times;
}

std::vector<v1::DeviceReport> Reporter::Keep() {
  const std::lock_guard lock(mutex_);
  if ((!reports_all_ && allowed_.empty()) || !source_.connection().has_server()) return {};
  const std::string device_id = source_.releases().DeviceId();
  if (device_id.empty()) return {};
  std::vector<v1::DeviceReport> batch;
  const auto change = [&](notes::Reports& note) {
    for (auto& [unkept, times] : unkept_) {
      if (!IsAllowed(unkept.name())) continue;
      v1::DeviceReport report = unkept;
      report.set_device_id(device_id);
      report.set_first_result_us(times->TakeFirstResult());
      *report.mutable_latencies() = times->TakeLatencies().ToWire();
      if (report.loads() > 0 || report.first_result_us() > 0 ||
          !report.latencies().counts().empty())
        AddToNote(std::move(report), note);
      unkept.clear_loads();
      unkept.clear_failed_loads();
      unkept.clear_failed_checks();
      unkept.clear_crashes();
    }
    if (NextBatchDue(note) - WallTime() > (kBurstOfBatches - 1) * kBatchEvery) return;
    for (const notes::Reports::Entry& entry : note.entries()) {
      if (!entry.is_sent() && IsAllowed(entry.report().name())) batch.push_back(entry.report());
    }
  };
  source_.cache().ChangeNote<notes::Reports>(kReportsNote, change).IgnoreError();
  return batch;
}

void Reporter::Send(const CallOptions& call) {
  std::set<std::string> settled;
  for (const v1::DeviceReport& report : Keep()) {
    const absl::Status status = source_.connection().Ask(report, call).status();
    // These two would be the answer every time.
    if (!status.ok() && !absl::IsInvalidArgument(status) && !absl::IsNotFound(status)) break;
    settled.insert(report.SerializeAsString());
  }
  if (settled.empty()) return;
  const auto change = [&](notes::Reports& note) {
    note.set_due_unix_us(absl::ToUnixMicros(NextBatchDue(note) + kBatchEvery));
    for (notes::Reports::Entry& entry : *note.mutable_entries()) {
      if (settled.contains(entry.report().SerializeAsString())) entry.set_is_sent(true);
    }
  };
  source_.cache().ChangeNote<notes::Reports>(kReportsNote, change).IgnoreError();
}

}  // namespace kiln
