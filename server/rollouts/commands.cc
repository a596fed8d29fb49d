#include "server/rollouts/commands.h"

#include <algorithm>

#include "plan_format/protocol/rollout.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/releases.h"
#include "server/rollouts/stages.h"

namespace kiln {
namespace {

absl::Status SetPercent(Sql& sql, const ModelName& tag, const v1::TagState& state,
                        uint32_t percent) {
  if (state.rollout_version() == 0)
    return absl::FailedPreconditionError(tag.ToString() + " has no rollout under way");
  v1::TagChange change;
  change.set_percent(percent);
  return ChangeTag(sql, tag, state.rollout_version(), change).status();
}

// `state` is kPassed or kHeld.
absl::Status SettleDriver(Sql& sql, const ModelName& tag, const DriverKey& starts,
                          DriverState state) {
  KILN_ASSIGN_OR_RETURN(const DriverKey key, FindDriver(sql, starts));
  const std::optional<DriverProgress> before = FindProgress(sql, tag, key);
  const bool passes = state == DriverState::kPassed;
  if (FindRollout(sql, tag)) {
    DriverProgress progress = before.value_or(DriverProgress{key});
    progress.state = state;
    progress.share = passes ? kWholeShare : 0;
    progress.admitted = passes ? progress.devices : 0;
    progress.changed = WallTime();
    progress.evidence.set_finding("an admin decided");
    WriteProgress(sql, tag, progress);
  } else if (passes && before) {
    ReleaseDriver(sql, tag, key);
  } else {
    return absl::FailedPreconditionError(
        absl::StrCat(tag.ToString(), " has no automatic rollout",
                     passes ? ", and does not hold that driver back" : ""));
  }
  RenewTag(sql, tag);
  return absl::OkStatus();
}

// Returns whether any was waiting.
bool AdvanceWaitingDrivers(Sql& sql, const AutomaticRollout& rollout) {
  bool has_advanced = false;
  for (const OpenDriver& driver : ListOpenDrivers(sql, rollout.tag)) {
    const DriverStep step = ConsiderDriver(sql, rollout, driver.progress, /*is_forced=*/true);
    WriteProgress(sql, rollout.tag, step.progress);
    has_advanced |= step.action != nullptr;
  }
  return has_advanced;
}

}  // namespace

absl::Status AdvanceRollout(Sql& sql, const ModelName& tag, const DriverKey& driver) {
  KILN_ASSIGN_OR_RETURN(const v1::TagState state, FindExistingTag(sql, tag));
  if (driver != DriverKey()) return SettleDriver(sql, tag, driver, DriverState::kPassed);
  const std::optional<AutomaticRollout> rollout = FindRollout(sql, tag);
  if (!rollout) {
    KILN_ASSIGN_OR_RETURN(const v1::RolloutRules usual, CompleteRules({}));
    const auto next = std::ranges::upper_bound(usual.stages(), state.rollout_percent());
    return SetPercent(sql, tag, state, next == usual.stages().end() ? 100 : *next);
  }
  if (rollout->state != RolloutState::kHalted && !AdvanceWaitingDrivers(sql, *rollout))
    return FinishRollout(sql, *rollout);
  SetRolloutState(sql, tag, RolloutState::kRunning);
  RenewTag(sql, tag);
  return absl::OkStatus();
}

absl::Status HaltRollout(Sql& sql, const ModelName& tag, const DriverKey& driver) {
  KILN_ASSIGN_OR_RETURN(const v1::TagState state, FindExistingTag(sql, tag));
  if (driver != DriverKey()) return SettleDriver(sql, tag, driver, DriverState::kHeld);
  if (!FindRollout(sql, tag)) return SetPercent(sql, tag, state, 0);
  SetRolloutState(sql, tag, RolloutState::kHalted);
  RenewTag(sql, tag);
  return absl::OkStatus();
}

}  // namespace kiln
