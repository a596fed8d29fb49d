#include "compiler/schedules.h"

#include <algorithm>

#include "compiler/tuning/signature.h"

namespace kiln {
namespace {

constexpr size_t kConfigsPerTask = 24;

std::vector<std::string> ListConfigs(Pricer& pricer, const ScheduledBody& scheduled) {
  std::vector<std::string> configs;
  for (const Candidate& candidate : pricer.Candidates(scheduled.stretch, kConfigsPerTask)) {
    configs.push_back(ToString(candidate.config));
  }
  return configs;
}

}  // namespace

Schedule::Schedule(const PricingFacts& facts, std::vector<ScheduledBody> bodies)
    : facts_(facts), bodies_(std::move(bodies)) {
  for (const ScheduledBody& scheduled : bodies_) {
    keys_.push_back(TuningKey(facts.partition, scheduled.body));
  }
}

const std::string* Schedule::FindNearRecord(size_t body, const TuningRecords& records) const {
  if (records.empty()) return nullptr;
  const auto record = records.find(NearKey(facts_.partition, bodies_[body].body));
  if (record == records.end()) return nullptr;
  Pricer pricer(facts_);
  return std::ranges::count(ListConfigs(pricer, bodies_[body]), record->second) > 0
             ? &record->second
             : nullptr;
}

const std::vector<TuningTask>& Schedule::Tasks() const {
  std::call_once(tasks_listed_, [&] { tasks_ = ListTasks(); });
  return tasks_;
}

std::vector<TuningTask> Schedule::ListTasks() const {
  Pricer pricer(facts_);
  std::vector<TuningTask> tasks;
  std::map<std::string, size_t> task_of;
  for (size_t i = 0; i < bodies_.size(); ++i) {
    const ScheduledBody& scheduled = bodies_[i];
    const auto [known, is_new] = task_of.try_emplace(keys_[i], tasks.size());
    if (is_new) {
      tasks.push_back({.key = keys_[i],
                       .description = Describe(facts_.partition.graph, scheduled.body),
                       .configs = ListConfigs(pricer, scheduled),
                       .near_key = NearKey(facts_.partition, scheduled.body)});
    }
    tasks[known->second].estimated_us += scheduled.favourite.microseconds;
  }
  std::ranges::stable_sort(tasks, std::greater(), &TuningTask::estimated_us);
  return tasks;
}

double Schedules::LaunchMicroseconds(const TuningRecords& records) const {
  return RecordedLaunchCost(records).value_or(facts_.traits.launch_us);
}

const Schedule& Schedules::Choose(const TuningRecords& records) const {
  if (policy_ == CutPolicy::kEverywhere) return WithChains({});
  if (policy_ == CutPolicy::kLeastMemory) return AtPrice(LaunchMicroseconds(records));
  const auto record = records.empty() ? records.end() : records.find(Key());
  const auto chains = record == records.end() ? std::nullopt : ParseChains(facts_, record->second);
  return chains ? WithChains(*chains) : AtPrice(LaunchMicroseconds(records));
}

TuningTask Schedules::Task(const TuningRecords& records) const {
  TuningTask task = {.key = Key(), .description = "where to cut"};
  if (policy_ != CutPolicy::kLeastTime) return task;
  // A price that is too high or too low makes up for the cost model's errors about chains. The
  // family's price gives the cuts that the model had before anything was measured.
  const double launch = LaunchMicroseconds(records);
  for (const double price :
       {launch, facts_.traits.launch_us, 2 * launch, launch / 2, 4 * launch, 8 * launch}) {
    std::string config = FormatChains(AtPrice(price).bodies());
    if (std::ranges::count(task.configs, config) == 0) task.configs.push_back(std::move(config));
  }
  for (const ScheduledBody& scheduled : AtPrice(launch).bodies()) {
    task.estimated_us += scheduled.favourite.microseconds + launch;
  }
  return task;
}

const std::string& Schedules::digest() const {
  std::call_once(digested_,
                 [&] { digest_ = TuningKey(facts_.partition, {.stages = facts_.dataflow.order}); });
  return digest_;
}

const Schedule& Schedules::AtPrice(double launch_us) const {
  const std::lock_guard lock(mutex_);
  if (const auto kept = by_price_.find(launch_us); kept != by_price_.end()) return kept->second;
  const auto schedule =
      policy_ == CutPolicy::kLeastMemory ? ScheduleInLeastMemory : ScheduleAtPrice;
  return by_price_.try_emplace(launch_us, facts_, schedule(facts_, launch_us)).first->second;
}

const Schedule& Schedules::WithChains(const std::vector<Stretch>& chains) const {
  std::vector<int> ends;
  for (const Stretch chain : chains) ends.insert(ends.end(), {chain.first, chain.last});
  const std::lock_guard lock(mutex_);
  if (const auto kept = by_chains_.find(ends); kept != by_chains_.end()) return kept->second;
  return by_chains_.try_emplace(ends, facts_, ScheduleChains(facts_, chains)).first->second;
}

}  // namespace kiln
