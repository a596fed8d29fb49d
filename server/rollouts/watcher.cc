#include "server/rollouts/watcher.h"

#include <algorithm>

#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/releases.h"
#include "server/support/log.h"

namespace kiln {
namespace {

// The hour is among them because devices fall silent without any report changing.
std::string CircumstancesOf(const AutomaticRollout& rollout, const OpenDriver& driver) {
  const absl::Time now = WallTime();
  return absl::StrCat(absl::ToUnixMicros(driver.progress.changed), " ", driver.revision, " ",
                      StagesWaited(driver.progress, rollout.rules, now), " ",
                      absl::ToUnixSeconds(now) / 3600, " ", driver.progress.devices, " ",
                      rollout.candidate, " ", rollout.rules.SerializeAsString());
}

// "FinishRollout" or "StopRollout" once no driver waits, and until then null. Small drivers and
// those that send no reports get the version only if it has been good for most devices.
const char* EndingOf(const std::vector<DriverProgress>& drivers) {
  std::map<DriverState, uint64_t> devices;
  for (const DriverProgress& driver : drivers) devices[driver.state] += driver.devices;
  if (devices.contains(DriverState::kWaiting)) return nullptr;
  const uint64_t passed = devices[DriverState::kPassed];
  const uint64_t held = devices[DriverState::kHeld];
  if (passed + held == 0) return nullptr;
  return passed >= held ? "FinishRollout" : "StopRollout";
}

}  // namespace

RolloutWatcher::RolloutWatcher(Database& database, Ledger& ledger, absl::Duration interval,
                               const std::string& webhook)
    : database_(database),
      ledger_(ledger),
      webhook_(webhook.empty() ? nullptr : std::make_unique<Webhook>(database, webhook, interval)),
      thread_(interval, [this] { LogIfFailed("rollouts", MakeRound()); }) {}

absl::Status RolloutWatcher::MakeRound() {
  KILN_ASSIGN_OR_RETURN(const auto rollouts, database_.Read(ListRunningRollouts));
  if (!rollouts.empty()) KILN_RETURN_IF_ERROR(ledger_.Save());
  Circumstances now;
  absl::Status status;
  for (const AutomaticRollout& rollout : rollouts) status.Update(Watch(rollout, now));
  surveyed_ = status.ok() ? std::move(now) : Circumstances();
  return status;
}

absl::Status RolloutWatcher::Watch(const AutomaticRollout& rollout, Circumstances& now) {
  KILN_ASSIGN_OR_RETURN(const std::vector<OpenDriver> drivers, database_.Read([&](Sql& sql) {
    return ListOpenDrivers(sql, rollout.tag);
  }));
  std::vector<Proposal> proposals;
  for (const OpenDriver& driver : drivers) {
    const DriverProgress& progress = driver.progress;
    const std::string key =
        rollout.tag.ToString() + progress.key.device_class + progress.key.driver;
    if ((now[key] = CircumstancesOf(rollout, driver)) == surveyed_[key]) continue;
    KILN_ASSIGN_OR_RETURN(DriverStep step, database_.Read([&](Sql& sql) {
      return ConsiderDriver(sql, rollout, progress);
    }));
    proposals.push_back({progress.changed, std::move(step)});
  }
  KILN_ASSIGN_OR_RETURN(const bool ends, database_.Read([&](Sql& sql) {
    return EndingOf(ReadProgress(sql, rollout.tag)) != nullptr;
  }));
  if (proposals.empty() && !ends) return absl::OkStatus();
  const absl::Status status =
      database_.Change([&](Sql& sql) { return Apply(sql, rollout, proposals); });
  return Annotate(status, rollout.tag.ToString());
}

absl::Status RolloutWatcher::Apply(Sql& sql, const AutomaticRollout& rollout,
                                   const std::vector<Proposal>& proposals) {
  const ModelName& tag = rollout.tag;
  const std::optional<AutomaticRollout> current = FindRollout(sql, tag);
  if (!current || current->state != RolloutState::kRunning ||
      current->candidate != rollout.candidate || current->version != rollout.version) {
    return absl::OkStatus();
  }
  bool has_decided = false;
  for (const auto& [changed, step] : proposals) {
    const DriverProgress stored =
        FindProgress(sql, tag, step.progress.key).value_or(DriverProgress());
    if (stored.changed != changed) continue;
    if (step.progress.devices == 0 && step.progress.stage == 0 && step.progress.stays_on == 0) {
      EraseProgress(sql, tag, step.progress.key);
      continue;
    }
    WriteProgress(sql, tag, step.progress);
    if (step.action != nullptr) Record(sql, rollout, step.action, &step.progress);
    has_decided |= step.action != nullptr;
  }
  if (has_decided) RenewTag(sql, tag);
  const char* ending = EndingOf(ReadProgress(sql, tag));
  if (ending == nullptr) return absl::OkStatus();
  Record(sql, rollout, ending, nullptr);
  if (std::string_view(ending) == "FinishRollout") return FinishRollout(sql, rollout);
  SetRolloutState(sql, tag, RolloutState::kStopped);
  return absl::OkStatus();
}

void RolloutWatcher::Record(Sql& sql, const AutomaticRollout& rollout, const char* action,
                            const DriverProgress* progress) {
  v1::Decision decision;
  decision.set_name(rollout.tag.ToString());
  decision.set_version(rollout.candidate);
  if (progress != nullptr) *decision.mutable_driver() = DescribeProgress(sql, *progress);
  v1::Decision logged = decision;
  // The labels may be so long that the entry would be cut before the evidence.
  if (progress != nullptr) {
    logged.mutable_driver()->mutable_device()->resize(
        std::min<size_t>(logged.driver().device().size(), 100));
    logged.mutable_driver()->clear_driver_name();
  }
  const int64_t entry = BeginAuditEntry(sql, {"the server"}, action, logged.ShortDebugString());
  FinishAuditEntry(sql, entry, absl::OkStatus());
  decision.set_action(action);
  decision.set_time_unix_us(entry);
  if (webhook_) Webhook::Enqueue(sql, decision);
}

}  // namespace kiln
