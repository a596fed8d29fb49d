#include "compiler/requests/tuning.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/requests/launch_cost.h"
#include "compiler/requests/proposals.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

TuningRecords ConfigsOf(const RecordsOfClass& records) {
  TuningRecords configs;
  for (const auto& [key, record] : records) configs[key] = record.config;
  return configs;
}

absl::StatusOr<TuningRecords> ReadConfigs(TuningStore& store) {
  KILN_ASSIGN_OR_RETURN(const RecordsOfClass records, store.GetRecords());
  return ConfigsOf(records);
}

absl::StatusOr<std::string> BuildFromRecords(const Compilation& compilation, TuningStore& store) {
  KILN_ASSIGN_OR_RETURN(const TuningRecords configs, ReadConfigs(store));
  return compilation.BuildPlan(configs);
}

class Session : public TuningSession {
 public:
  Session(Compilation compilation, std::unique_ptr<TuningStore> store)
      : compilation_(std::move(compilation)), store_(std::move(store)) {}

  absl::StatusOr<std::vector<Proposal>> Propose(uint32_t max_configs) override {
    KILN_ASSIGN_OR_RETURN(const RecordsOfClass records, store_->GetRecords());
    const TuningRecords configs = ConfigsOf(records);
    std::vector<Proposal> proposals;
    if (!RecordedLaunchCost(configs)) {
      proposals.push_back(ProposeLaunchCost());
    } else if (auto storage = ProposeConfigs(compilation_.StorageTask(), records, max_configs)) {
      proposals.emplace_back(*std::move(storage)).whole_plans = true;
    } else if (auto cuts = ProposeConfigs(compilation_.CutsTask(configs), records, max_configs)) {
      proposals.emplace_back(*std::move(cuts)).whole_plans = true;
    }
    for (const TuningTask& task : compilation_.TuningTasks(configs)) {
      if (auto kernel = ProposeConfigs(task, records, max_configs)) {
        proposals.push_back(*std::move(kernel));
      }
    }
    return proposals;
  }

  absl::StatusOr<bool> Claim(const std::string& work) override { return store_->Claim(work); }

  absl::StatusOr<std::string> GetTrial(const std::string& key,
                                       std::span<const std::string> configs) override {
    KILN_ASSIGN_OR_RETURN(TuningRecords recorded, ReadConfigs(*store_));
    const std::optional<TuningTask> whole = FindWholePlanTask(key, recorded);
    if (key != kLaunchCostKey && !whole) {
      KILN_RETURN_IF_ERROR(FindTask(key, recorded).status());
      return compilation_.BuildTrial(key, configs, recorded);
    }
    if (configs.size() != 1) return absl::InvalidArgumentError("a whole plan has one config");
    if (key == kLaunchCostKey) return BuildLaunchTrial(compilation_.gpu(), configs[0]);
    if (std::ranges::count(whole->configs, configs[0]) == 0) {
      return absl::InvalidArgumentError("this plan was not proposed");
    }
    recorded[key] = configs[0];
    return compilation_.BuildPlan(recorded);
  }

  absl::StatusOr<std::string> Report(const std::string& key,
                                     std::span<const Measurement> measurements) override {
    KILN_ASSIGN_OR_RETURN(const TuningRecords recorded, ReadConfigs(*store_));
    // The first launch cost stands, since other devices may be timing the cuts that it gave.
    if (key == kLaunchCostKey && RecordedLaunchCost(recorded)) return recorded.at(key);
    KILN_ASSIGN_OR_RETURN(const TuningRecord record, Conclude(key, measurements, recorded));
    KILN_RETURN_IF_ERROR(store_->PutRecord(key, record));
    return record.config;
  }

  absl::StatusOr<std::optional<std::string>> GetCandidate() override {
    KILN_ASSIGN_OR_RETURN(std::string file, BuildFromRecords(compilation_, *store_));
    const Digest digest = Digest::Of(file);
    KILN_ASSIGN_OR_RETURN(const bool current, store_->IsCurrent(digest));
    KILN_ASSIGN_OR_RETURN(const bool wrong, store_->IsWrong(digest));
    if (current || wrong) return std::nullopt;
    return file;
  }

  absl::StatusOr<bool> Confirm(const PlanComparison& comparison) override {
    KILN_ASSIGN_OR_RETURN(const std::optional<std::string> file, GetCandidate());
    if (!file || Digest::Of(*file) != comparison.candidate) {
      return absl::AbortedError("another device has changed the candidate plan");
    }
    if (!comparison.correct) KILN_RETURN_IF_ERROR(store_->MarkWrong(comparison.candidate));
    const bool wins = comparison.correct && comparison.candidate_us <= comparison.current_us;
    if (!wins) return false;
    KILN_ASSIGN_OR_RETURN(const bool promoted, store_->Promote(comparison.current, *file));
    if (!promoted) return absl::AbortedError("another device has changed the current plan");
    return true;
  }

 private:
  std::optional<TuningTask> FindWholePlanTask(const std::string& key,
                                              const TuningRecords& recorded) const {
    if (key == compilation_.CutsKey(recorded)) return compilation_.CutsTask(recorded);
    TuningTask storage = compilation_.StorageTask();
    return key == storage.key ? std::optional(std::move(storage)) : std::nullopt;
  }

  absl::StatusOr<TuningTask> FindTask(const std::string& key, const TuningRecords& recorded) const {
    if (auto whole = FindWholePlanTask(key, recorded)) return *std::move(whole);
    for (TuningTask& task : compilation_.TuningTasks(recorded)) {
      if (task.key == key) return std::move(task);
    }
    return absl::AbortedError("as the model is now cut, it has no kernel with this tuning key");
  }

  absl::StatusOr<TuningRecord> Conclude(const std::string& key,
                                        std::span<const Measurement> measurements,
                                        const TuningRecords& recorded) const {
    if (key == kLaunchCostKey) return ConcludeLaunchCost(measurements);
    KILN_ASSIGN_OR_RETURN(const TuningTask task, FindTask(key, recorded));
    return ChooseWinner(task, measurements);
  }

  Compilation compilation_;
  std::unique_ptr<TuningStore> store_;
};

}  // namespace

absl::StatusOr<std::string> BuildFirstPlan(const Compilation& compilation, TuningStore& store) {
  KILN_ASSIGN_OR_RETURN(const TuningRecords configs, ReadConfigs(store));
  if (configs.empty()) return compilation.BuildPlan();
  KILN_ASSIGN_OR_RETURN(std::string file, compilation.BuildPlan(configs));
  KILN_ASSIGN_OR_RETURN(const bool wrong, store.IsWrong(Digest::Of(file)));
  if (wrong) return compilation.BuildPlan();
  return file;
}

std::unique_ptr<TuningSession> NewTuningSession(Compilation compilation,
                                                std::unique_ptr<TuningStore> store) {
  return std::make_unique<Session>(std::move(compilation), std::move(store));
}

}  // namespace kiln
