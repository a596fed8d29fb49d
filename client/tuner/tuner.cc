#include "client/tuner/tuner.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/time/clock.h"
#include "client/tuner/trial.h"
#include "client/tuner/whole_plan.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Between looks at work that other tuners hold.
constexpr absl::Duration kPause = absl::Milliseconds(50);

class Tuner {
 public:
  Tuner(TuningSession& session, Device& device, const TunerOptions& options)
      : session_(session), device_(device), options_(options) {}

  absl::Status MeasureKernels(absl::Time deadline) {
    KILN_RETURN_IF_ERROR(Refresh());
    total_ = static_cast<int>(pending_.size());
    while (!pending_.empty() && absl::Now() < deadline) {
      KILN_ASSIGN_OR_RETURN(const std::optional<std::string> key, ClaimCostliest());
      if (!key) absl::SleepFor(kPause);
      // Another tuner may have finished the kernel before it was claimed here.
      KILN_RETURN_IF_ERROR(Refresh());
      const auto claimed = std::ranges::find(pending_, key.value_or(""), &KernelProposal::key);
      if (claimed == pending_.end()) continue;
      KILN_RETURN_IF_ERROR(Measure(*claimed));
      pending_.erase(claimed);
    }
    summary_.kernels_left = static_cast<int>(pending_.size());
    return absl::OkStatus();
  }

  absl::Status ConfirmPlan(PlanSource& source, const PlanRequest& request) {
    ShowProgress(kWholePlan);
    for (;; absl::SleepFor(kPause)) {
      KILN_ASSIGN_OR_RETURN(const bool claimed, session_.Claim(kWholePlan));
      if (claimed) break;
    }
    KILN_ASSIGN_OR_RETURN(const std::optional<std::string> candidate, session_.GetCandidate());
    if (!candidate) return absl::OkStatus();
    KILN_ASSIGN_OR_RETURN(const FetchedPlan current, source.GetPlan(request));
    KILN_ASSIGN_OR_RETURN(const PlanComparison comparison,
                          ComparePlans(device_, current.file, *candidate, summary_.plan_failure));
    summary_.comparison = comparison;

    const absl::StatusOr<bool> promoted = session_.Confirm(comparison);
    if (!promoted.ok() && !absl::IsAborted(promoted.status())) return promoted.status();
    summary_.promoted = promoted.value_or(false);
    // So that this device starts from the new plan even if the server is down by then.
    return summary_.promoted ? source.GetPlan(request).status() : absl::OkStatus();
  }

  TuningSummary TakeSummary() { return std::move(summary_); }

 private:
  absl::Status Refresh() {
    KILN_ASSIGN_OR_RETURN(pending_, session_.Propose(options_.max_configs));
    // A kernel without a correct config has no record, and is proposed for ever.
    for (const TunedKernel& done : summary_.kernels) {
      std::erase_if(pending_, [&](const auto& kernel) { return kernel.key == done.proposal.key; });
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<std::string>> ClaimCostliest() {
    for (const KernelProposal& kernel : pending_) {
      KILN_ASSIGN_OR_RETURN(const bool claimed, session_.Claim(kernel.key));
      if (claimed) return kernel.key;
    }
    return std::nullopt;
  }

  absl::Status Measure(const KernelProposal& proposal) {
    ShowProgress(proposal.description);
    TunedKernel& kernel = summary_.kernels.emplace_back(TunedKernel{proposal});
    KILN_ASSIGN_OR_RETURN(kernel.measurements,
                          MeasureKernel(session_, device_, proposal.key, proposal.configs));
    const auto is_correct = [](const Measurement& found) { return found.failure.empty(); };
    if (std::ranges::any_of(kernel.measurements, is_correct)) {
      KILN_ASSIGN_OR_RETURN(kernel.winner, session_.Report(proposal.key, kernel.measurements));
    }
    return absl::OkStatus();
  }

  void ShowProgress(const std::string& activity) const {
    if (!options_.on_progress) return;
    options_.on_progress({total_ - static_cast<int>(pending_.size()), total_, activity});
  }

  TuningSession& session_;
  Device& device_;
  const TunerOptions& options_;
  int total_ = 0;
  std::vector<KernelProposal> pending_;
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
  KILN_RETURN_IF_ERROR(tuner.MeasureKernels(deadline));
  KILN_RETURN_IF_ERROR(tuner.ConfirmPlan(source, request));
  return tuner.TakeSummary();
}

}  // namespace kiln
