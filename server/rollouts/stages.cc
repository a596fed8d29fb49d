#include "server/rollouts/stages.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "plan_format/protocol/rollout.h"
#include "plan_format/support/environment.h"

namespace kiln {
namespace {

constexpr int kStagesOfPatience = 4;

// A report that has only outages says nothing of its version.
bool HasVoice(const v1::DeviceReport& report) {
  return report.failures().empty() || IsFailing(report);
}

// Library 0.1.0 counts no loads. It names no driver when it asks, so no stage could admit it.
bool CanBeAdmitted(const DeviceHistory& device) {
  return std::ranges::any_of(device.history.reports(), &v1::DeviceReport::loads);
}

// Gives the version to so many of the devices.
void Admit(size_t count, const Survey& survey, DriverProgress& progress) {
  const std::vector<uint32_t>& places = survey.places;
  progress.share = count < places.size() ? places[count - 1] + 1 : kWholeShare;
  progress.admitted = std::min(count, places.size());
}

const char* EnterNextStage(const Survey& survey, const v1::RolloutRules& rules,
                           DriverProgress& progress) {
  if (progress.stage >= static_cast<uint32_t>(rules.stages_size())) {
    progress.state = DriverState::kPassed;
    Admit(survey.places.size(), survey, progress);
    return "PassDriver";
  }
  const size_t of_stage =
      survey.places.size() * rules.stages(static_cast<int>(progress.stage)) / 100;
  ++progress.stage;
  Admit(std::max<size_t>({of_stage, rules.min_devices(), progress.admitted}), survey, progress);
  return "AdvanceDriver";
}

const char* Decide(const Survey& survey, const v1::RolloutRules& rules, absl::Time now,
                   bool is_forced, DriverProgress& progress) {
  const Finding finding = survey.judgement.finding;
  if (finding == Finding::kWorse && !is_forced) {
    progress.state = DriverState::kHeld;
    progress.share = progress.admitted = 0;
    return "HoldDriver";
  }
  const bool is_small = progress.devices < 2 * rules.min_devices();
  progress.state = is_small ? DriverState::kSmall : DriverState::kWaiting;
  if (is_small) return nullptr;
  if (progress.stage == 0 || is_forced) return EnterNextStage(survey, rules, progress);
  // A version may be so bad that its devices say nothing, so silence never leads on.
  const int stages_waited = StagesWaited(progress, rules, now);
  if (stages_waited == 0 || 2 * survey.heard < progress.admitted) return nullptr;
  if (finding == Finding::kFine || progress.admitted == progress.devices)
    return EnterNextStage(survey, rules, progress);
  // Those that have it already may yet settle the matter, at no risk to others.
  const uint32_t unheard = progress.admitted - survey.heard;
  if (unheard > 0 && stages_waited < kStagesOfPatience) return nullptr;
  if (unheard > 1 && survey.judgement.is_suspect) return nullptr;
  Admit(progress.admitted + std::max(progress.admitted / 4, 1U), survey, progress);
  return "WidenDriver";
}

}  // namespace

Survey TakeSurvey(const AutomaticRollout& rollout, const DriverProgress& progress,
                  const std::vector<DeviceHistory>& histories) {
  const std::string tag = rollout.tag.ToString();
  const uint32_t old_version = progress.stays_on != 0 ? progress.stays_on : rollout.version;
  Survey survey;
  std::set<std::string_view> devices;
  std::set<std::string_view> heard;
  std::map<std::string, Votes> by_member;
  for (const DeviceHistory& device : histories) {
    if (!CanBeAdmitted(device)) continue;
    const uint32_t place = PlaceInRollout(tag, rollout.candidate, device.device_id);
    if (devices.insert(device.device_id).second) survey.places.push_back(place);
    Votes& votes = by_member[device.member];
    for (const v1::DeviceReport& report : device.history.reports()) {
      if (!HasVoice(report)) continue;
      const Vote vote = {IsFailing(report), report.latency_us()};
      if (report.version() == old_version) votes.old_version.push_back(vote);
      if (report.version() != rollout.candidate || place >= progress.share) continue;
      votes.new_version.push_back(vote);
      heard.insert(device.device_id);
    }
  }
  std::ranges::sort(survey.places);
  survey.heard = heard.size();
  for (const auto& [member, votes] : by_member) {
    Judgement judgement = JudgeVotes(votes, rollout.rules);
    judgement.evidence.set_member(member);
    if (judgement.finding <= survey.judgement.finding) survey.judgement = std::move(judgement);
  }
  return survey;
}

int StagesWaited(const DriverProgress& progress, const v1::RolloutRules& rules, absl::Time now) {
  int stages = 0;
  while (stages < kStagesOfPatience &&
         now >= progress.changed + (stages + 1) * absl::Seconds(rules.stage_seconds())) {
    ++stages;
  }
  return stages;
}

DriverStep NextStep(const DriverProgress& before, const Survey& survey,
                    const v1::RolloutRules& rules, absl::Time now, bool is_forced) {
  DriverProgress after = before;
  after.devices = survey.places.size();
  after.admitted = std::ranges::lower_bound(survey.places, before.share) - survey.places.begin();
  after.evidence = survey.judgement.evidence;
  const char* action = Decide(survey, rules, now, is_forced, after);
  if (action != nullptr) after.changed = now;
  return {after, action};
}

std::vector<OpenDriver> ListOpenDrivers(Sql& sql, const ModelName& tag) {
  std::map<DriverKey, OpenDriver> all;
  for (const ReportingDriver& driver : ListReportingDrivers(sql, tag))
    all[driver.key] = {{.key = driver.key}, driver.revision};
  for (const DriverProgress& progress : ReadProgress(sql, tag))
    all[progress.key].progress = progress;
  std::vector<OpenDriver> open;
  for (auto& [key, driver] : all) {
    const DriverState state = driver.progress.state;
    if (state == DriverState::kWaiting || state == DriverState::kSmall)
      open.push_back(std::move(driver));
  }
  return open;
}

DriverStep ConsiderDriver(Sql& sql, const AutomaticRollout& rollout, const DriverProgress& progress,
                          bool is_forced) {
  const absl::Time now = WallTime();
  // A device that falls silent during a stage goes on counting.
  const absl::Time since = (progress.stage > 0 ? progress.changed : now) - kReportingLately;
  const Survey survey =
      TakeSurvey(rollout, progress, ReadHistories(sql, rollout.tag, progress.key, since));
  return NextStep(progress, survey, rollout.rules, now, is_forced);
}

}  // namespace kiln
