#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/options.h"
#include "compiler/records.h"
#include "compiler/schedule/cuts.h"
#include "plan_format/protocol/tuning_session.h"

namespace kiln {

// A body with its config chosen. It lasts as long as its scheduler.
struct ScheduledBody {
  const CutBody* cut = nullptr;
  Config config;
};

// Which kernels a model runs as, and in which form.
struct Schedule {
  // Sorted by level.
  std::vector<ScheduledBody> bodies;
  CutPolicy policy = CutPolicy::kLeastTime;
  // What one more launch adds to a run.
  double launch_us = 0;
  // How many bodies have a record of their own.
  uint32_t tuned_bodies = 0;
};

// Cuts one partition into bodies and chooses their configs, by the records or else by the cost
// model. Each way to cut is priced once, and kept. Thread-safe.
class Scheduler {
 public:
  // `partition` and `gpu` must outlive it.
  Scheduler(const Partition& partition, const GpuInfo& gpu, CutPolicy policy)
      : facts_(partition, gpu), policy_(policy) {}

  const PricingFacts& facts() const { return facts_; }
  // Of all that the model computes, without its weights.
  const std::string& digest() const;

  Schedule Run(const TuningRecords& records) const;

  // Compilation has the contracts of these.
  std::string CutsKey() const { return "cuts-" + digest(); }
  TuningTask CutsTask(const TuningRecords& records) const;
  // A kernel that `tasks` has already adds its time there.
  void AddKernelTasks(const TuningRecords& records, std::vector<TuningTask>& tasks) const;
  absl::StatusOr<std::vector<ScheduledBody>> ListTrialBodies(const std::string& key,
                                                             std::span<const std::string> configs,
                                                             const TuningRecords& records) const;

 private:
  using Cuts = std::vector<CutBody>;

  double LaunchMicroseconds(const TuningRecords& records) const;
  const Cuts& ChooseCuts(const TuningRecords& records) const;
  const Cuts& AtPrice(double launch_us) const;
  const Cuts& WithChains(const std::vector<FusionRange>& chains) const;
  std::vector<std::string> ConfigsToTry(const CutBody& cut) const;
  // The body under a config that came from outside, if that is legal.
  std::optional<ScheduledBody> Configure(const CutBody& cut, const std::string& text) const;
  std::optional<ScheduledBody> ConfigureAsNearShape(const CutBody& cut,
                                                    const TuningRecords& records) const;

  const PricingFacts facts_;
  const CutPolicy policy_;
  mutable std::once_flag digested_;
  mutable std::string digest_;
  mutable std::mutex mutex_;
  mutable std::map<double, Cuts> by_price_;
  mutable std::map<std::vector<FusionRange>, Cuts> by_chains_;
  // By the ends of the body.
  mutable std::map<FusionRange, std::vector<std::string>> configs_to_try_;
};

}  // namespace kiln
