#include "client/tuner/tuner.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "absl/time/clock.h"
#include "client/tuner/trial.h"
#include "client/tuner/trial_support.h"
#include "client/tuner/whole_plan.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Between looks at work that other tuners hold.
constexpr absl::Duration kPause = absl::Milliseconds(250);

class Tuner {
 public:
  Tuner(TuningSession& session, Device& device, const TunerOptions& options)
      : session_(session), device_(device), options_(options) {}

  absl::Status MeasureProposals(absl::Time deadline) {
    KILN_RETURN_IF_ERROR(Refresh());
    while (!pending_.empty() && absl::Now() < deadline) {
      KILN_ASSIGN_OR_RETURN(const std::optional<std::string> key, ClaimNext());
      if (!key) Pause();
      // Another tuner may have finished the work before it was claimed here.
      KILN_RETURN_IF_ERROR(Refresh());
      const auto claimed = std::ranges::find(pending_, key.value_or(""), &TuningTask::key);
      if (claimed == pending_.end()) continue;
      const absl::Status status = Measure(*claimed);
      if (!status.ok() && !absl::IsAborted(status)) return status;
      KILN_RETURN_IF_ERROR(Refresh());
    }
    summary_.kernels_left = KernelsPending();
    return absl::OkStatus();
  }

  absl::Status ConfirmPlan(PlanSource& source, const PlanRequest& request) {
    ShowProgress(kWholePlan);
    for (;; Pause()) {
      KILN_ASSIGN_OR_RETURN(const Grant grant, session_.Claim(kWholePlan));
      if (grant.is_granted) break;
    }
    KILN_ASSIGN_OR_RETURN(const std::optional<SharedBytes> candidate, session_.GetCandidate());
    if (!candidate) return absl::OkStatus();
    KILN_ASSIGN_OR_RETURN(const std::string check, session_.GetCandidateCheck());
    KILN_ASSIGN_OR_RETURN(const FetchedPlan current, source.GetPlan(request));
    PlanComparison comparison = {current.digest, Digest::Of(candidate->view())};
    KILN_ASSIGN_OR_RETURN(const bool is_safe, MayTry(kWholePlan, comparison.candidate.Hex()));
    summary_.plan_failure = kDeadlyConfig;
    if (is_safe) {
      KILN_ASSIGN_OR_RETURN(const Plan old_plan, current.file.Decode());
      KILN_ASSIGN_OR_RETURN(const Plan new_plan, DecodePlan(candidate->view()));
      KILN_ASSIGN_OR_RETURN(
          comparison, ComparePlans(device_,
                                   {old_plan, comparison.current,
                                    current.self_check.empty() ? check : current.self_check},
                                   {new_plan, comparison.candidate, check}, summary_.plan_failure));
    }
    summary_.comparison = comparison;

    const absl::StatusOr<bool> promoted = session_.Confirm(comparison);
    if (!promoted.ok() && !absl::IsAborted(promoted.status())) return promoted.status();
    summary_.promoted = promoted.value_or(false);
    // So that this device starts from the new plan even if the server is down by then.
    return summary_.promoted ? source.GetPlan(request).status() : absl::OkStatus();
  }

  TuningSummary TakeSummary() { return std::move(summary_); }

 private:
  int KernelsPending() const {
    return static_cast<int>(std::ranges::count(pending_, false, &TuningTask::whole_plans));
  }

  absl::Status Refresh() {
    const bool kernels_may_change = pending_.empty() || pending_.front().whole_plans;
    KILN_ASSIGN_OR_RETURN(pending_, session_.Propose(options_.max_configs));
    // What has no correct config gets no record, and is proposed for ever.
    std::erase_if(pending_, [&](const TuningTask& work) { return tried_.contains(work.key); });
    total_ = std::max(kernels_may_change ? 0 : total_, KernelsPending());
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<std::string>> ClaimNext() {
    for (const TuningTask& proposal : pending_) {
      KILN_ASSIGN_OR_RETURN(grant_, session_.Claim(proposal.key));
      if (grant_.is_granted) return proposal.key;
      if (proposal.whole_plans) break;
    }
    return std::nullopt;
  }

  void Pause() const {
    ShowProgress("", /*is_repeat=*/true);
    absl::SleepFor(kPause);
  }

  // Tells later holders of the work which part was under way, and learns whether earlier ones died.
  absl::StatusOr<bool> MayTry(const std::string& work, const std::string& part) {
    ShowProgress("", /*is_repeat=*/true);
    KILN_ASSIGN_OR_RETURN(const Grant grant,
                          session_.Claim(part.empty() ? work : work + "/" + part));
    if (!grant.is_granted) return absl::AbortedError("another device has taken over the work");
    return grant.abandoned < kMostAbandonments;
  }

  absl::StatusOr<std::vector<Measurement>> MeasureConfigs(const TuningTask& proposal) {
    const auto may_try = [&](const std::string& config) { return MayTry(proposal.key, config); };
    std::vector<Measurement> all;
    // More have died than the configs can account for.
    if (grant_.abandoned > kMostAbandonments * (proposal.configs.size() + 1)) return all;
    if (proposal.whole_plans) return MeasureWholePlans(session_, device_, proposal, may_try);
    if (grant_.abandoned == 0)
      return MeasureKernel(session_, device_, proposal.key, proposal.configs);
    // One at a time, to find out whether a config ended the last holder.
    for (const std::string& config : proposal.configs) {
      KILN_ASSIGN_OR_RETURN(const bool is_safe, may_try(config));
      std::vector<Measurement> one = {{config, kDeadlyConfig}};
      if (is_safe) {
        KILN_ASSIGN_OR_RETURN(one, MeasureKernel(session_, device_, proposal.key, {&config, 1}));
      }
      all.push_back(one.front());
    }
    return all;
  }

  absl::Status Measure(const TuningTask& proposal) {
    ShowProgress(proposal.description);
    tried_.insert(proposal.key);
    TunedChoice choice{proposal};
    KILN_ASSIGN_OR_RETURN(choice.measurements, MeasureConfigs(proposal));
    const auto is_correct = [](const Measurement& found) { return found.failure.empty(); };
    if (std::ranges::any_of(choice.measurements, is_correct)) {
      KILN_ASSIGN_OR_RETURN(choice.winner, session_.Report(proposal.key, choice.measurements));
    }
    (proposal.whole_plans ? summary_.whole_plans : summary_.kernels).push_back(std::move(choice));
    return absl::OkStatus();
  }

  void ShowProgress(const std::string& activity, bool is_repeat = false) const {
    if (options_.on_progress)
      options_.on_progress({total_ - KernelsPending(), total_, activity, is_repeat});
  }

  TuningSession& session_;
  Device& device_;
  const TunerOptions& options_;
  // Of the latest claim of a proposal.
  Grant grant_;
  int total_ = 0;
  std::vector<TuningTask> pending_;
  std::set<std::string> tried_;
  TuningSummary summary_;
};

}  // namespace

absl::StatusOr<TuningSummary> Tune(PlanSource& source, const PlanRequest& request, Device& device,
                                   const TunerOptions& options) {
  const absl::Time deadline = absl::Now() + options.budget;
  if (DeviceClass(request.gpu) != DeviceClass(device.info())) {
    return absl::InvalidArgumentError("a device can tune only for its own class");
  }
  // The request gets its plan before there are new records, so that they have one to beat.
  KILN_RETURN_IF_ERROR(source.GetPlan(request).status());
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<TuningSession> session, source.StartTuning(request));
  Tuner tuner(*session, device, options);
  KILN_RETURN_IF_ERROR(tuner.MeasureProposals(deadline));
  KILN_RETURN_IF_ERROR(tuner.ConfirmPlan(source, request));
  return tuner.TakeSummary();
}

}  // namespace kiln
