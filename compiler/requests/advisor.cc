#include "compiler/requests/advisor.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/requests/launch_cost.h"
#include "compiler/requests/proposals.h"
#include "compiler/requests/request.h"
#include "compiler/requests/self_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

TuningRecords ConfigsOf(const RecordsOfClass& records) {
  TuningRecords configs;
  for (const auto& [key, record] : records) configs[key] = record.config;
  return configs;
}

class CompilingAdvisor : public Advisor {
 public:
  CompilingAdvisor(std::shared_ptr<const std::string> model, PlanOptions options,
                   Compilation compilation)
      : model_(std::move(model)),
        options_(std::move(options)),
        compilation_(std::move(compilation)) {}

  absl::StatusOr<std::string> BuildPlan(const RecordsOfClass& records) override {
    return compilation_.BuildPlan(ConfigsOf(records));
  }

  absl::StatusOr<bool> CanInterpretWhole() override {
    return kiln::CanInterpretWhole(*model_, options_);
  }

  absl::StatusOr<std::string> BuildCheck(const RecordsOfClass& records) override {
    KILN_ASSIGN_OR_RETURN(const bool is_whole, CanInterpretWhole());
    return is_whole ? ComputeSelfCheck(*model_, options_)
                    : ComputeKernelCheck(compilation_, ConfigsOf(records));
  }

  absl::StatusOr<std::vector<Proposal>> Propose(const RecordsOfClass& records,
                                                uint32_t max_configs) override {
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

  absl::StatusOr<std::string> BuildTrial(const RecordsOfClass& records, const std::string& key,
                                         std::span<const std::string> configs) override {
    TuningRecords recorded = ConfigsOf(records);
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

  absl::StatusOr<RecordsOfClass> Conclude(const RecordsOfClass& records, const std::string& key,
                                          std::span<const Measurement> measurements) override {
    const TuningRecords recorded = ConfigsOf(records);
    if (key == kLaunchCostKey) {
      // The first launch cost stands, since other devices may be timing the cuts that it gave.
      if (RecordedLaunchCost(recorded)) return RecordsOfClass{{key, records.at(key)}};
      KILN_ASSIGN_OR_RETURN(const TuningRecord cost, ConcludeLaunchCost(measurements));
      return RecordsOfClass{{key, cost}};
    }
    KILN_ASSIGN_OR_RETURN(const TuningTask task, FindTask(key, recorded));
    KILN_ASSIGN_OR_RETURN(const TuningRecord winner, ChooseWinner(task, measurements));
    RecordsOfClass concluded = {{key, winner}};
    if (!task.near_key.empty()) concluded[task.near_key] = winner;
    return concluded;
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

  const std::shared_ptr<const std::string> model_;
  const PlanOptions options_;
  Compilation compilation_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Advisor>> NewAdvisor(std::shared_ptr<const std::string> model,
                                                    const PlanQuery& query) {
  KILN_ASSIGN_OR_RETURN(Compilation compilation, StartCompilation(*model, query));
  return std::make_unique<CompilingAdvisor>(std::move(model), query.options,
                                            std::move(compilation));
}

}  // namespace kiln
