#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "compiler/compiler.h"
#include "compiler/tuning/schedule.h"

namespace kiln {

// One way to cut a model into kernels.
class Schedule {
 public:
  Schedule(const PricingFacts& facts, std::vector<ScheduledBody> bodies);

  const std::vector<ScheduledBody>& bodies() const { return bodies_; }
  // The tuning key of each body.
  const std::vector<std::string>& keys() const { return keys_; }
  // The config that a near shape recorded, if it is one that the body would be tuned with.
  const std::string* FindNearRecord(size_t body, const TuningRecords& records) const;
  // See Compilation::TuningTasks. Only the first call does any work.
  const std::vector<TuningTask>& Tasks() const;

 private:
  std::vector<TuningTask> ListTasks() const;

  const PricingFacts& facts_;
  std::vector<ScheduledBody> bodies_;
  std::vector<std::string> keys_;
  mutable std::once_flag tasks_listed_;
  mutable std::vector<TuningTask> tasks_;
};

enum class CutPolicy : uint8_t {
  // Only these cuts can be tuned.
  kLeastTime,
  kLeastMemory,
  // No chains.
  kEverywhere,
};

// A model's schedules. Each is made when it is first asked for, and kept. Thread-safe.
class Schedules {
 public:
  Schedules(const PricingFacts& facts, CutPolicy policy) : facts_(facts), policy_(policy) {}

  // What the records say that a launch costs, or else what is known of the device's family.
  double LaunchMicroseconds(const TuningRecords& records) const;

  // The model's recorded schedule, or else the cheapest at the cost of a launch.
  const Schedule& Choose(const TuningRecords& records) const;

  // See Compilation::CutsTask.
  TuningTask Task(const TuningRecords& records) const;
  std::string Key() const { return "cuts-" + digest(); }
  // Of all that the model computes, without its weights.
  const std::string& digest() const;

 private:
  const Schedule& AtPrice(double launch_us) const;
  const Schedule& WithChains(const std::vector<Stretch>& chains) const;

  const PricingFacts& facts_;
  const CutPolicy policy_;
  mutable std::once_flag digested_;
  mutable std::string digest_;
  mutable std::mutex mutex_;
  mutable std::map<double, Schedule> by_price_;
  // By the ends of the chains.
  mutable std::map<std::vector<int>, Schedule> by_chains_;
};

}  // namespace kiln
