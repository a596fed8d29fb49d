#include "compiler/schedule/scheduler.h"

#include <algorithm>

#include "compiler/kernels/launch.h"
#include "compiler/schedule/signature.h"

namespace kiln {

const std::string& Scheduler::digest() const {
  std::call_once(digested_,
                 [&] { digest_ = TuningKey(facts_.partition, {.stages = facts_.dataflow.order}); });
  return digest_;
}

Schedule Scheduler::Run(const TuningRecords& records) const {
  Schedule schedule = {.policy = policy_, .launch_us = LaunchMicroseconds(records)};
  for (const CutBody& cut : ChooseCuts(records)) {
    const auto own = records.find(cut.key);
    const std::optional<ScheduledBody> tuned = own != records.end()
                                                   ? Configure(cut, own->second.config)
                                                   : ConfigureAsNearShape(cut, records);
    if (tuned && own != records.end()) ++schedule.tuned_bodies;
    schedule.bodies.push_back(tuned.value_or(ScheduledBody{&cut, cut.favourite.config}));
  }
  return schedule;
}

TuningTask Scheduler::CutsTask(const TuningRecords& records) const {
  TuningTask task = {.key = CutsKey(), .description = "where to cut", .whole_plans = true};
  if (policy_ != CutPolicy::kLeastTime) return task;
  // A price that is too high or too low makes up for the cost model's errors about chains. The
  // family's price gives the cuts that the model had before anything was measured.
  const double launch = LaunchMicroseconds(records);
  for (const double price :
       {launch, facts_.traits.launch_us, 2 * launch, launch / 2, 4 * launch, 8 * launch}) {
    std::string config = FormatChains(AtPrice(price));
    if (std::ranges::count(task.configs, config) == 0) task.configs.push_back(std::move(config));
  }
  for (const CutBody& cut : AtPrice(launch))
    task.estimated_us +=
        (cut.favourite.microseconds + launch) * RepeatsOf(facts_.partition, *cut.body.stages[0]);
  return task;
}

void Scheduler::AddKernelTasks(const TuningRecords& records, std::vector<TuningTask>& tasks) const {
  std::map<std::string, size_t> task_of;
  for (const TuningTask& task : tasks) task_of.emplace(task.key, task_of.size());
  for (const CutBody& cut : ChooseCuts(records)) {
    const auto [known, is_new] = task_of.try_emplace(cut.key, tasks.size());
    if (is_new) {
      tasks.push_back({.key = cut.key,
                       .description = Describe(facts_.partition.graph, cut.body),
                       .configs = ConfigsToTry(cut),
                       .near_key = NearKey(facts_.partition, cut.body)});
    }
    tasks[known->second].estimated_us +=
        cut.favourite.microseconds * RepeatsOf(facts_.partition, *cut.body.stages[0]);
  }
}

absl::StatusOr<std::vector<ScheduledBody>> Scheduler::ListTrialBodies(
    const std::string& key, std::span<const std::string> configs,
    const TuningRecords& records) const {
  const Cuts& cuts = ChooseCuts(records);
  const auto cut = std::ranges::find(cuts, key, &CutBody::key);
  if (cut == cuts.end()) return absl::NotFoundError("the model has no kernel " + key);
  const Config plain = Pricer(facts_).Plainest(cut->range, cut->favourite.config);
  std::vector bodies = {
      Configure(*cut, ToString(plain)).value_or(ScheduledBody{&*cut, cut->favourite.config})};
  for (const std::string& config : configs) {
    const std::optional<ScheduledBody> body = Configure(*cut, config);
    if (!body) return absl::InvalidArgumentError(config + " is no config of kernel " + key);
    bodies.push_back(*body);
  }
  return bodies;
}

double Scheduler::LaunchMicroseconds(const TuningRecords& records) const {
  return RecordedLaunchCost(records).value_or(facts_.traits.launch_us);
}

const Scheduler::Cuts& Scheduler::ChooseCuts(const TuningRecords& records) const {
  if (policy_ == CutPolicy::kEverywhere) return WithChains({});
  const bool may_be_tuned = policy_ == CutPolicy::kLeastTime && !records.empty();
  if (const auto record = may_be_tuned ? records.find(CutsKey()) : records.end();
      record != records.end()) {
    if (const auto chains = ParseChains(facts_, record->second.config)) return WithChains(*chains);
  }
  return AtPrice(LaunchMicroseconds(records));
}

const Scheduler::Cuts& Scheduler::AtPrice(double launch_us) const {
  const std::lock_guard lock(mutex_);
  const auto cut = policy_ == CutPolicy::kLeastMemory ? CutInLeastMemory : CutAtPrice;
  if (!by_price_.contains(launch_us)) by_price_.emplace(launch_us, cut(facts_, launch_us));
  return by_price_.at(launch_us);
}

const Scheduler::Cuts& Scheduler::WithChains(const std::vector<FusionRange>& chains) const {
  const std::lock_guard lock(mutex_);
  if (!by_chains_.contains(chains)) by_chains_.emplace(chains, CutAroundChains(facts_, chains));
  return by_chains_.at(chains);
}

std::vector<std::string> Scheduler::ConfigsToTry(const CutBody& cut) const {
  constexpr size_t kConfigsPerTask = 24;
  const std::lock_guard lock(mutex_);
  const auto [configs, is_new] = configs_to_try_.try_emplace(cut.range);
  if (is_new) {
    for (const Candidate& candidate : Pricer(facts_).Candidates(cut.range, kConfigsPerTask)) {
      configs->second.push_back(ToString(candidate.config));
    }
  }
  return configs->second;
}

std::optional<ScheduledBody> Scheduler::Configure(const CutBody& cut,
                                                  const std::string& text) const {
  const std::optional<Config> config = ParseConfig(text);
  if (!config || !Pricer(facts_).Accepts(cut.range, *config)) return std::nullopt;
  const ConfiguredBody body = {&cut.body, *config};
  if (!FitsLimits(EmitLaunch(facts_.partition, {&body, 1}, facts_.gpu), facts_.gpu))
    return std::nullopt;
  return ScheduledBody{&cut, *config};
}

std::optional<ScheduledBody> Scheduler::ConfigureAsNearShape(const CutBody& cut,
                                                             const TuningRecords& records) const {
  if (records.empty()) return std::nullopt;
  const auto near = records.find(NearKey(facts_.partition, cut.body));
  if (near == records.end() || std::ranges::count(ConfigsToTry(cut), near->second.config) == 0)
    return std::nullopt;
  return Configure(cut, near->second.config);
}

}  // namespace kiln
