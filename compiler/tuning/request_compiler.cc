#include "compiler/tuning/request_compiler.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/tuning/launch_cost.h"
#include "compiler/tuning/request.h"
#include "compiler/tuning/self_check.h"
#include "compiler/tuning/tasks.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

class InProcessCompiler : public RequestCompiler {
 public:
  InProcessCompiler(SharedBytes model, PlanOptions options, Compilation compilation)
      : model_(std::move(model)),
        options_(std::move(options)),
        compilation_(std::move(compilation)) {}

  absl::Status WritePlan(const TuningRecords& records, const ByteSink& sink) override {
    return compilation_.WritePlan(records, sink);
  }

  absl::StatusOr<bool> CanInterpretWhole() override {
    if (!is_whole_) {
      KILN_ASSIGN_OR_RETURN(is_whole_, kiln::CanInterpretWhole(model_.view(), options_));
    }
    return *is_whole_;
  }

  absl::StatusOr<std::string> BuildCheck(const TuningRecords& records) override {
    KILN_ASSIGN_OR_RETURN(const bool is_whole, CanInterpretWhole());
    return is_whole ? ComputeSelfCheck(model_.view(), options_)
                    : compilation_.BuildKernelCheck(records);
  }

  absl::StatusOr<std::vector<TuningTask>> Propose(const TuningRecords& records,
                                                  uint32_t max_configs) override {
    std::vector<TuningTask> proposals;
    if (!RecordedLaunchCost(records)) {
      proposals.push_back(ProposeLaunchCost());
    } else if (auto storage = ProposeConfigs(compilation_.StorageTask(), records, max_configs)) {
      proposals.push_back(*std::move(storage));
    } else if (auto cuts = ProposeCuts(records, max_configs)) {
      proposals.push_back(*std::move(cuts));
    }
    for (const TuningTask& task : compilation_.KernelTasks(records)) {
      if (auto kernel = ProposeConfigs(task, records, max_configs)) {
        proposals.push_back(*std::move(kernel));
      }
    }
    return proposals;
  }

  absl::Status WriteTrial(const TuningRecords& records, const std::string& key,
                          std::span<const std::string> configs, const ByteSink& sink) override {
    const std::optional<TuningTask> whole = FindWholePlanTask(key, records);
    if (key != kLaunchCostKey && !whole) {
      KILN_RETURN_IF_ERROR(FindTask(key, records).status());
      return compilation_.WriteTrial(key, configs, records, sink);
    }
    if (configs.size() != 1) return absl::InvalidArgumentError("a whole plan has one config");
    if (key == kLaunchCostKey) {
      KILN_ASSIGN_OR_RETURN(const std::string file,
                            BuildLaunchTrial(compilation_.gpu(), configs[0]));
      return sink(file);
    }
    if (std::ranges::count(whole->configs, configs[0]) == 0) {
      return absl::InvalidArgumentError("this plan was not proposed");
    }
    TuningRecords tried = records;
    tried[key] = {configs[0]};
    return compilation_.WritePlan(tried, sink);
  }

  absl::StatusOr<TuningRecords> Conclude(const TuningRecords& records, const std::string& key,
                                         std::span<const Measurement> measurements) override {
    if (key == kLaunchCostKey) {
      // The first launch cost stands, since other devices may be timing the cuts that it gave.
      if (RecordedLaunchCost(records)) return TuningRecords{{key, records.at(key)}};
      KILN_ASSIGN_OR_RETURN(const TuningRecord cost, ConcludeLaunchCost(measurements));
      return TuningRecords{{key, cost}};
    }
    KILN_ASSIGN_OR_RETURN(const TuningTask task, FindTask(key, records));
    KILN_ASSIGN_OR_RETURN(const TuningRecord winner, ChooseWinner(task, measurements));
    TuningRecords concluded = {{key, winner}};
    if (!task.near_key.empty()) concluded[task.near_key] = winner;
    return concluded;
  }

 private:
  // Those of the first entry point that has a choice left.
  std::optional<TuningTask> ProposeCuts(const TuningRecords& records, uint32_t max_configs) const {
    for (size_t graph = 0; graph < compilation_.graph_count(); ++graph) {
      const TuningTask task = compilation_.CutsTask(records, graph);
      if (auto cuts = ProposeConfigs(task, records, max_configs)) return cuts;
    }
    return std::nullopt;
  }

  std::optional<TuningTask> FindWholePlanTask(const std::string& key,
                                              const TuningRecords& records) const {
    for (size_t graph = 0; graph < compilation_.graph_count(); ++graph) {
      if (key == compilation_.CutsKey(records, graph)) return compilation_.CutsTask(records, graph);
    }
    TuningTask storage = compilation_.StorageTask();
    return key == storage.key ? std::optional(std::move(storage)) : std::nullopt;
  }

  absl::StatusOr<TuningTask> FindTask(const std::string& key, const TuningRecords& records) const {
    if (auto whole = FindWholePlanTask(key, records)) return *std::move(whole);
    for (TuningTask& task : compilation_.KernelTasks(records)) {
      if (task.key == key) return std::move(task);
    }
    return absl::AbortedError("as the model is now cut, it has no kernel with this tuning key");
  }

  const SharedBytes model_;
  const PlanOptions options_;
  Compilation compilation_;
  std::optional<bool> is_whole_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RequestCompiler>> NewRequestCompiler(SharedBytes model,
                                                                    const PlanQuery& query) {
  KILN_ASSIGN_OR_RETURN(Compilation compilation, StartCompilation(model, query));
  return std::make_unique<InProcessCompiler>(std::move(model), query.options,
                                             std::move(compilation));
}

}  // namespace kiln
