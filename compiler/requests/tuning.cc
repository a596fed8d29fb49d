#include "compiler/requests/tuning.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/requests/proposals.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::StatusOr<std::string> BuildFromRecords(const Compilation& compilation, TuningStore& store) {
  KILN_ASSIGN_OR_RETURN(const RecordsOfClass records, store.GetRecords());
  TuningRecords configs;
  for (const auto& [key, record] : records) configs[key] = record.config;
  return compilation.BuildPlan(configs);
}

class Session : public TuningSession {
 public:
  Session(Compilation compilation, std::unique_ptr<TuningStore> store)
      : compilation_(std::move(compilation)),
        tasks_(compilation_.TuningTasks()),
        store_(std::move(store)) {}

  absl::StatusOr<std::vector<KernelProposal>> Propose(uint32_t max_configs) override {
    KILN_ASSIGN_OR_RETURN(const RecordsOfClass records, store_->GetRecords());
    std::vector<KernelProposal> proposals;
    for (const TuningTask& task : tasks_) {
      if (auto proposal = ProposeKernel(task, records, max_configs)) {
        proposals.push_back(*std::move(proposal));
      }
    }
    return proposals;
  }

  absl::StatusOr<bool> Claim(const std::string& work) override { return store_->Claim(work); }

  absl::StatusOr<std::string> GetTrial(const std::string& key,
                                       std::span<const std::string> configs) override {
    KILN_RETURN_IF_ERROR(FindTask(key).status());
    return compilation_.BuildTrial(key, configs);
  }

  absl::StatusOr<std::string> Report(const std::string& key,
                                     std::span<const Measurement> measurements) override {
    KILN_ASSIGN_OR_RETURN(const TuningTask* task, FindTask(key));
    KILN_ASSIGN_OR_RETURN(const TuningRecord record, ChooseWinner(*task, measurements));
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
  absl::StatusOr<const TuningTask*> FindTask(const std::string& key) const {
    const auto task = std::ranges::find(tasks_, key, &TuningTask::key);
    if (task != tasks_.end()) return &*task;
    return absl::InvalidArgumentError("the model has no kernel with this tuning key");
  }

  Compilation compilation_;
  std::vector<TuningTask> tasks_;
  std::unique_ptr<TuningStore> store_;
};

}  // namespace

absl::StatusOr<std::string> BuildFirstPlan(const Compilation& compilation, TuningStore& store) {
  KILN_ASSIGN_OR_RETURN(std::string file, BuildFromRecords(compilation, store));
  KILN_ASSIGN_OR_RETURN(const bool wrong, store.IsWrong(Digest::Of(file)));
  if (wrong) return compilation.BuildPlan();
  return file;
}

std::unique_ptr<TuningSession> NewTuningSession(Compilation compilation,
                                                std::unique_ptr<TuningStore> store) {
  return std::make_unique<Session>(std::move(compilation), std::move(store));
}

}  // namespace kiln
