#include "server/catalog/rollouts.h"

#include <algorithm>
#include <functional>

#include "plan_format/protocol/rollout.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/pages.h"
#include "server/catalog/releases.h"

namespace kiln {
namespace {

constexpr char kSelectRollouts[] =
    "SELECT name, tag, version, candidate, state, rules FROM rollouts JOIN tags USING (name, tag) ";
constexpr char kSelectProgress[] =
    "SELECT device_class, driver, state, stage, share, devices, admitted, stays_on, changed, "
    "evidence FROM tag_drivers WHERE name = $1 AND tag = $2 ";

AutomaticRollout RolloutOfRow(const SqlRow& row) {
  AutomaticRollout rollout = {
      {.release = row.Text(0), .tag = row.Text(1)},
      static_cast<uint32_t>(row.Integer(2)),
      static_cast<uint32_t>(row.Integer(3)),
      ParseName(row.Text(4), RolloutState::kStopped).value_or(RolloutState::kHalted)};
  rollout.rules.ParseFromString(row.Text(5));
  return rollout;
}

DriverProgress ProgressOfRow(const SqlRow& row) {
  const auto number = [&](int column) { return static_cast<uint32_t>(row.Integer(column)); };
  DriverProgress progress = {
      .key = {row.Text(0), row.Text(1)},
      .state = ParseName(row.Text(2), DriverState::kSmall).value_or(DriverState::kHeld),
      .stage = number(3),
      .share = number(4),
      .devices = number(5),
      .admitted = number(6),
      .stays_on = number(7),
      .changed = absl::FromUnixMicros(row.Integer(8))};
  progress.evidence.ParseFromString(row.Text(9));
  return progress;
}

// Leaves the drivers that stay on a version below this one, as held.
void EndRollout(Sql& sql, const ModelName& tag, uint32_t holds_below = UINT32_MAX) {
  sql.Run("DELETE FROM rollouts WHERE name = $1 AND tag = $2", tag.release, tag.tag);
  sql.Run(
      "DELETE FROM tag_drivers WHERE name = $1 AND tag = $2 AND (stays_on = 0 OR stays_on >= $3)",
      tag.release, tag.tag, holds_below);
  sql.Run(
      "UPDATE tag_drivers SET state = 'held', share = 0, admitted = 0 WHERE name = $1 AND tag = $2",
      tag.release, tag.tag);
}

// A driver that was held back gets a new chance with each new version.
void StartRollout(Sql& sql, const ModelName& tag) {
  EndRollout(sql, tag);
  sql.Run(
      "UPDATE tag_drivers SET state = 'waiting', stage = 0, evidence = $3 "
      "WHERE name = $1 AND tag = $2",
      tag.release, tag.tag, SqlBlob());
}

// For a tag that is back at the version. A hold is lost if its own version has been removed.
void RestoreHolds(Sql& sql, const ModelName& tag, uint32_t version) {
  for (const SqlRow& row :
       sql.Run("SELECT device_class, driver, stays_on FROM past_holds h "
               "WHERE name = $1 AND tag = $2 AND version = $3 "
               "AND EXISTS (SELECT 1 FROM members m WHERE m.name = $1 AND m.version = h.stays_on)",
               tag.release, tag.tag, version)) {
    DriverProgress progress = {.key = {row.Text(0), row.Text(1)},
                               .state = DriverState::kHeld,
                               .stays_on = static_cast<uint32_t>(row.Integer(2)),
                               .changed = WallTime()};
    progress.evidence.set_finding("it was held from this version before");
    WriteProgress(sql, tag, progress);
  }
}

void AddWithdrawn(uint32_t version, v1::Mapping& mapping) {
  if (version != 0 && version != mapping.current().number()) mapping.add_withdrawn(version);
}

v1::Rollout Summarize(Sql& sql, const ModelName& tag, const v1::TagState& state) {
  v1::Rollout summary;
  summary.set_name(state.name());
  summary.set_version(state.version());
  summary.set_rollout_version(state.rollout_version());
  summary.set_changed_unix_us(state.changed_unix_us());
  summary.set_state(state.rollout_version() == 0 ? "none" : "manual");
  summary.set_percent(state.rollout_percent());
  double devices = 0;
  double admitted = 0;
  for (const SqlRow& row : sql.Run("SELECT state, count(*), sum(devices), sum(admitted) "
                                   "FROM tag_drivers WHERE name = $1 AND tag = $2 GROUP BY state",
                                   tag.release, tag.tag)) {
    if (row.Text(0) == Name(DriverState::kWaiting)) summary.set_waiting(row.Integer(1));
    if (row.Text(0) == Name(DriverState::kPassed)) summary.set_passed(row.Integer(1));
    if (row.Text(0) == Name(DriverState::kHeld)) summary.set_held(row.Integer(1));
    devices += row.Real(2);
    admitted += row.Real(3);
  }
  if (const std::optional<AutomaticRollout> rollout = FindRollout(sql, tag)) {
    summary.set_state(Name(rollout->state));
    if (rollout->state != RolloutState::kHalted)
      summary.set_percent(100 * admitted / std::max(devices, 1.0));
  }
  return summary;
}

}  // namespace

std::string Name(RolloutState state) { return NameIn({"running", "halted", "stopped"}, state); }

std::string Name(DriverState state) {
  return NameIn({"held", "waiting", "passed", "small"}, state);
}

absl::StatusOr<v1::RolloutRules> CompleteRules(const v1::RolloutRules& given) {
  v1::RolloutRules rules;
  rules.set_stage_seconds(3600);
  rules.set_min_devices(8);
  rules.set_max_failures(3);
  rules.set_max_slowdown(1.25);
  rules.set_liars(2);
  rules.MergeFrom(given);
  if (rules.stages().empty()) {
    for (const uint32_t percent : {3, 20}) rules.add_stages(percent);
  }
  const auto& stages = rules.stages();
  const auto is_within = [](double value, double least, double most) {
    return value >= least && value <= most;
  };
  for (const auto& [holds, rule] :
       {std::pair(std::ranges::adjacent_find(stages, std::greater_equal()) == stages.end() &&
                      stages[0] > 0 && stages[stages.size() - 1] < 100,
                  "the stages are ascending percentages from 1 to 99"),
        {rules.stage_seconds() <= 7 * 24 * 3600, "a stage lasts at most a week"},
        {is_within(rules.min_devices(), 4, 1e6), "min_devices is from 4 to a million"},
        {is_within(rules.max_failures(), 0.1, 50), "max_failures is from 0.1 to 50 percent"},
        {is_within(rules.max_slowdown(), 1.01, 100), "max_slowdown is from 1.01 to 100"},
        {is_within(rules.liars(), 0, 25), "liars is from 0 to 25 percent"}}) {
    if (!holds) return absl::InvalidArgumentError(rule);
  }
  return rules;
}

absl::StatusOr<v1::TagState> ChangeTag(Sql& sql, const ModelName& tag, uint32_t version,
                                       const v1::TagChange& change) {
  if (change.has_automatic() && (!change.has_percent() || change.percent() != 0))
    return absl::InvalidArgumentError("an automatic rollout starts at 0 percent");
  const v1::TagState before = FindTag(sql, tag);
  const std::optional<AutomaticRollout> running = FindRollout(sql, tag);
  KILN_ASSIGN_OR_RETURN(v1::TagState after, MoveTag(sql, tag, version, change));
  if (!change.has_automatic()) {
    if (running && after.rollout_version() == running->candidate) {
      sql.Run(
          "UPDATE tag_drivers SET stays_on = $3 "
          "WHERE name = $1 AND tag = $2 AND state = 'held' AND stays_on = 0",
          tag.release, tag.tag, after.version());
    }
    EndRollout(sql, tag, after.version() == before.version() ? UINT32_MAX : 0);
    return after;
  }
  KILN_ASSIGN_OR_RETURN(const v1::RolloutRules rules, CompleteRules(change.automatic()));
  if (!running || running->candidate != version) StartRollout(sql, tag);
  sql.Run(
      "INSERT INTO rollouts VALUES ($1, $2, 'running', $3) "
      "ON CONFLICT (name, tag) DO UPDATE SET rules = $3",
      tag.release, tag.tag, SqlBlob{rules.SerializeAsString()});
  return after;
}

absl::StatusOr<v1::TagState> TakeTagBack(Sql& sql, const ModelName& tag,
                                         const v1::RollBackRequest& request) {
  const uint32_t goal = request.to_version();
  if (goal != 0 && request.steps() != 0)
    return absl::InvalidArgumentError("give a number of steps or a version, not both");
  KILN_ASSIGN_OR_RETURN(const v1::TagState before, FindExistingTag(sql, tag));
  v1::TagState now = before;
  for (uint32_t steps = 0; goal != 0 ? now.version() != goal || now.rollout_version() != 0
                                     : steps < std::max(request.steps(), 1U);
       ++steps) {
    const absl::StatusOr<v1::TagState> next = RollBack(sql, tag);
    if (!next.ok() && goal != 0)
      return Annotate(next.status(), absl::StrCat("no rollback leads to version ", goal));
    if (!next.ok() && steps > 0)
      return Annotate(next.status(), absl::StrCat("after ", steps, " of the steps"));
    KILN_ASSIGN_OR_RETURN(now, next);
  }
  EndRollout(sql, tag, now.version() == before.version() ? UINT32_MAX : now.version());
  sql.Run("DELETE FROM tag_drivers WHERE name = $1 AND tag = $2 AND stays_on = $3", tag.release,
          tag.tag, now.version());
  if (now.version() != before.version()) RestoreHolds(sql, tag, now.version());
  return now;
}

absl::Status FinishRollout(Sql& sql, const AutomaticRollout& rollout) {
  const ModelName& tag = rollout.tag;
  sql.Run(
      "UPDATE tag_drivers SET stays_on = CASE WHEN state != 'held' OR stays_on = $4 THEN 0 "
      "WHEN stays_on = 0 THEN $3 ELSE stays_on END WHERE name = $1 AND tag = $2",
      tag.release, tag.tag, rollout.version, rollout.candidate);
  EndRollout(sql, tag);
  sql.Run("DELETE FROM past_holds WHERE name = $1 AND tag = $2 AND version = $3", tag.release,
          tag.tag, rollout.candidate);
  sql.Run(
      "INSERT INTO past_holds SELECT name, tag, CAST($3 AS BIGINT), device_class, driver, stays_on "
      "FROM tag_drivers WHERE name = $1 AND tag = $2",
      tag.release, tag.tag, rollout.candidate);
  return MoveTag(sql, tag, rollout.candidate, {}).status();
}

std::optional<AutomaticRollout> FindRollout(Sql& sql, const ModelName& tag) {
  // An earlier server ends a rollout without knowing of its row.
  const auto row =
      sql.Row(absl::StrCat(kSelectRollouts, "WHERE name = $1 AND tag = $2 AND candidate != 0"),
              tag.release, tag.tag);
  return row ? std::optional(RolloutOfRow(*row)) : std::nullopt;
}

std::vector<AutomaticRollout> ListRunningRollouts(Sql& sql) {
  std::vector<AutomaticRollout> rollouts;
  for (const SqlRow& row :
       sql.Run(absl::StrCat(kSelectRollouts, "WHERE state = 'running' AND candidate != 0"))) {
    rollouts.push_back(RolloutOfRow(row));
  }
  return rollouts;
}

std::vector<DriverProgress> ReadProgress(Sql& sql, const ModelName& tag) {
  std::vector<DriverProgress> all;
  for (const SqlRow& row : sql.Run(kSelectProgress, tag.release, tag.tag))
    all.push_back(ProgressOfRow(row));
  return all;
}

std::optional<DriverProgress> FindProgress(Sql& sql, const ModelName& tag, const DriverKey& key) {
  const auto row = sql.Row(absl::StrCat(kSelectProgress, "AND device_class = $3 AND driver = $4"),
                           tag.release, tag.tag, key.device_class, key.driver);
  return row ? std::optional(ProgressOfRow(*row)) : std::nullopt;
}

void SetRolloutState(Sql& sql, const ModelName& tag, RolloutState state) {
  sql.Run("UPDATE rollouts SET state = $3 WHERE name = $1 AND tag = $2", tag.release, tag.tag,
          Name(state));
}

void WriteProgress(Sql& sql, const ModelName& tag, const DriverProgress& progress) {
  EraseProgress(sql, tag, progress.key);
  sql.Run("INSERT INTO tag_drivers VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
          tag.release, tag.tag, progress.key.device_class, progress.key.driver,
          Name(progress.state), progress.stage, progress.share, progress.devices, progress.admitted,
          progress.stays_on, progress.changed, SqlBlob{progress.evidence.SerializeAsString()});
}

void EraseProgress(Sql& sql, const ModelName& tag, const DriverKey& key) {
  sql.Run(
      "DELETE FROM tag_drivers WHERE name = $1 AND tag = $2 AND device_class = $3 AND driver = $4",
      tag.release, tag.tag, key.device_class, key.driver);
}

void ReleaseDriver(Sql& sql, const ModelName& tag, const DriverKey& key) {
  EraseProgress(sql, tag, key);
  sql.Run(
      "DELETE FROM past_holds WHERE name = $1 AND tag = $2 AND version = $3 AND device_class = $4 "
      "AND driver = $5",
      tag.release, tag.tag, FindTag(sql, tag).version(), key.device_class, key.driver);
}

absl::StatusOr<v1::Mapping> MappingFor(Sql& sql, const ModelName& name,
                                       const std::optional<DriverKey>& driver) {
  KILN_ASSIGN_OR_RETURN(v1::Mapping mapping, ResolveName(sql, name));
  const std::optional<AutomaticRollout> rollout = FindRollout(sql, name);
  mapping.set_varies_by_driver(
      rollout || sql.Row("SELECT 1 FROM tag_drivers WHERE name = $1 AND tag = $2 LIMIT 1",
                         name.release, name.tag));
  if (!driver || !mapping.varies_by_driver()) return mapping;
  // So that it wins over the one for no driver, as in a bundle. RenewTag leaves room for this.
  mapping.set_sequence(mapping.sequence() + 1);
  const std::optional<DriverProgress> progress = FindProgress(sql, name, *driver);
  if (!progress) return mapping;
  if (progress->stays_on != 0) {
    const uint32_t passed_over = mapping.current().number();
    KILN_ASSIGN_OR_RETURN(
        const v1::Mapping earlier,
        ResolveName(sql, {.release = name.release, .version = progress->stays_on}));
    *mapping.mutable_current() = earlier.current();
    AddWithdrawn(passed_over, mapping);
  }
  if (!rollout || rollout->state == RolloutState::kHalted ||
      progress->state == DriverState::kHeld) {
    AddWithdrawn(mapping.candidate().number(), mapping);
    mapping.clear_candidate();
    mapping.clear_percent();
    return mapping;
  }
  mapping.set_percent(progress->share / kSharePerPercent);
  mapping.set_millionths(progress->share % kSharePerPercent);
  return mapping;
}

v1::RolloutDriver DescribeProgress(Sql& sql, const DriverProgress& progress) {
  const DriverLabels labels = LabelsOf(sql, progress.key);
  v1::RolloutDriver driver;
  driver.set_device_class(progress.key.device_class);
  driver.set_driver(progress.key.driver);
  driver.set_device(labels.device);
  driver.set_driver_name(labels.driver);
  driver.set_state(Name(progress.state));
  driver.set_stage(progress.stage);
  driver.set_devices(progress.devices);
  driver.set_admitted(progress.admitted);
  driver.set_stays_on(progress.stays_on);
  *driver.mutable_evidence() = progress.evidence;
  return driver;
}

absl::StatusOr<v1::Rollouts> ListRollouts(Sql& sql, const std::string& page) {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> after, SplitPage(page, 2));
  SqlRows rows =
      sql.Run("SELECT name, tag FROM tags WHERE (name, tag) > ($1, $2) ORDER BY name, tag LIMIT $3",
              after[0], after[1], kShortPage + 1);
  v1::Rollouts list;
  if (CutPage(rows, kShortPage))
    list.set_next_page(rows.back().Text(0) + "," + rows.back().Text(1));
  for (const SqlRow& row : rows) {
    const ModelName tag = {.release = row.Text(0), .tag = row.Text(1)};
    *list.add_rollouts() = Summarize(sql, tag, FindTag(sql, tag));
  }
  return list;
}

absl::StatusOr<v1::RolloutDetails> ShowRollout(Sql& sql, const ModelName& tag,
                                               const std::string& page) {
  KILN_ASSIGN_OR_RETURN(const int64_t first, PageNumber(page));
  KILN_ASSIGN_OR_RETURN(const v1::TagState state, FindExistingTag(sql, tag));
  v1::RolloutDetails details;
  *details.mutable_rollout() = Summarize(sql, tag, state);
  if (const auto rollout = FindRollout(sql, tag)) *details.mutable_rules() = rollout->rules;
  auto& earlier = *details.mutable_earlier_versions();
  if (state.rollout_version() != 0) earlier.Add(state.version());
  for (const SqlRow& row : sql.Run("SELECT version FROM tag_history WHERE name = $1 AND tag = $2 "
                                   "ORDER BY sequence DESC LIMIT 20",
                                   tag.release, tag.tag)) {
    if (row.Integer(0) != state.version() && std::ranges::count(earlier, row.Integer(0)) == 0)
      earlier.Add(row.Integer(0));
  }
  SqlRows rows = sql.Run(
      absl::StrCat(kSelectProgress,
                   "ORDER BY CASE state WHEN 'held' THEN 0 WHEN 'waiting' THEN 1 ELSE 2 END, "
                   "devices DESC, device_class, driver LIMIT $3 OFFSET $4"),
      tag.release, tag.tag, kShortPage + 1, first);
  if (CutPage(rows, kShortPage)) details.set_next_page(absl::StrCat(first + kShortPage));
  for (const SqlRow& row : rows) *details.add_drivers() = DescribeProgress(sql, ProgressOfRow(row));
  return details;
}

}  // namespace kiln
