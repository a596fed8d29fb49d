#include "compiler/tuning/session.h"

#include <utility>
#include <vector>

#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

class Session : public TuningSession {
 public:
  Session(std::unique_ptr<RequestCompiler> compiler, std::unique_ptr<TuningStore> store)
      : compiler_(std::move(compiler)), store_(std::move(store)) {}

  absl::StatusOr<std::vector<TuningTask>> Propose(uint32_t max_configs) override {
    KILN_ASSIGN_OR_RETURN(const TuningRecords records, store_->GetRecords());
    return compiler_->Propose(records, max_configs);
  }

  absl::StatusOr<Grant> Claim(const std::string& work) override { return store_->Claim(work); }

  absl::StatusOr<SharedBytes> GetTrial(const std::string& key,
                                       std::span<const std::string> configs) override {
    KILN_ASSIGN_OR_RETURN(const TuningRecords records, store_->GetRecords());
    return store_->Collect(
        [&](const ByteSink& sink) { return compiler_->WriteTrial(records, key, configs, sink); });
  }

  absl::StatusOr<std::string> Report(const std::string& key,
                                     std::span<const Measurement> measurements) override {
    KILN_ASSIGN_OR_RETURN(const TuningRecords records, store_->GetRecords());
    KILN_ASSIGN_OR_RETURN(TuningRecords concluded, compiler_->Conclude(records, key, measurements));
    KILN_RETURN_IF_ERROR(store_->PutRecords(concluded));
    return concluded[key].config;
  }

  absl::StatusOr<std::optional<SharedBytes>> GetCandidate() override {
    KILN_ASSIGN_OR_RETURN(std::optional<BuiltPlan> candidate, BuildCandidate());
    if (!candidate) return std::nullopt;
    return std::move(candidate->file);
  }

  absl::StatusOr<std::string> GetCandidateCheck() override {
    KILN_ASSIGN_OR_RETURN(const TuningRecords records, store_->GetRecords());
    return compiler_->BuildCheck(records);
  }

  absl::StatusOr<bool> Confirm(const PlanComparison& comparison) override {
    KILN_ASSIGN_OR_RETURN(const std::optional<BuiltPlan> candidate, BuildCandidate());
    if (!candidate || candidate->digest != comparison.candidate) {
      return absl::AbortedError("another device has changed the candidate plan");
    }
    if (!comparison.correct) KILN_RETURN_IF_ERROR(store_->MarkWrong(comparison.candidate));
    if (!comparison.CandidateWins()) return false;
    KILN_ASSIGN_OR_RETURN(const bool promoted, store_->Promote(comparison.current, *candidate));
    if (!promoted) return absl::AbortedError("another device has changed the current plan");
    return true;
  }

 private:
  absl::StatusOr<std::optional<BuiltPlan>> BuildCandidate() {
    KILN_ASSIGN_OR_RETURN(TuningRecords records, store_->GetRecords());
    KILN_ASSIGN_OR_RETURN(BuiltPlan plan, BuildPlan(*compiler_, *store_, std::move(records)));
    KILN_ASSIGN_OR_RETURN(const bool current, store_->IsCurrent(plan.digest));
    KILN_ASSIGN_OR_RETURN(const bool wrong, store_->IsWrong(plan.digest));
    if (current || wrong) return std::nullopt;
    return plan;
  }

  std::unique_ptr<RequestCompiler> compiler_;
  std::unique_ptr<TuningStore> store_;
};

}  // namespace

absl::StatusOr<BuiltPlan> BuildPlan(RequestCompiler& compiler, TuningStore& store,
                                    TuningRecords records) {
  KILN_ASSIGN_OR_RETURN(const SharedBytes file, store.Collect([&](const ByteSink& sink) {
    return compiler.WritePlan(records, sink);
  }));
  return BuiltPlan{file, Digest::Of(file.view()), std::move(records)};
}

absl::StatusOr<BuiltPlan> BuildFirstPlan(RequestCompiler& compiler, TuningStore& store) {
  KILN_ASSIGN_OR_RETURN(TuningRecords records, store.GetRecords());
  KILN_ASSIGN_OR_RETURN(BuiltPlan plan, BuildPlan(compiler, store, std::move(records)));
  if (plan.records.empty()) return plan;
  KILN_ASSIGN_OR_RETURN(const bool wrong, store.IsWrong(plan.digest));
  return wrong ? BuildPlan(compiler, store, {}) : plan;
}

std::unique_ptr<TuningSession> NewTuningSession(std::unique_ptr<RequestCompiler> compiler,
                                                std::unique_ptr<TuningStore> store) {
  return std::make_unique<Session>(std::move(compiler), std::move(store));
}

}  // namespace kiln
