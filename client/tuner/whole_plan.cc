#include "client/tuner/whole_plan.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/clock.h"
#include "client/tuner/checking.h"
#include "plan_format/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr size_t kFewestRuns = 7;
constexpr size_t kMostRuns = 301;
constexpr absl::Duration kTimingBudget = absl::Seconds(1);

// A loaded plan, its outputs for the random inputs and the times of its runs.
class Contender {
 public:
  static absl::StatusOr<Contender> Load(Device& device, const Plan& plan) {
    Contender contender;
    KILN_ASSIGN_OR_RETURN(contender.model_, device.Load(plan));
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, MakeRandomInputs(plan.inputs));
    KILN_RETURN_IF_ERROR(PrepareRun(*contender.model_, inputs));
    KILN_RETURN_IF_ERROR(contender.model_->Run());
    KILN_ASSIGN_OR_RETURN(contender.outputs_, ReadOutputs(*contender.model_));
    return contender;
  }

  const std::vector<Tensor>& outputs() const { return outputs_; }

  absl::Status TimeRun() {
    const absl::Time start = absl::Now();
    KILN_RETURN_IF_ERROR(model_->Run());
    times_.push_back(absl::Now() - start);
    return absl::OkStatus();
  }

  // Other programs only ever add time, and on a busy device they disturb the median.
  double LowerQuartileUs() {
    std::ranges::sort(times_);
    return absl::ToDoubleMicroseconds(times_[times_.size() / 4]);
  }

 private:
  std::unique_ptr<Model> model_;
  std::vector<Tensor> outputs_;
  std::vector<absl::Duration> times_;
};

absl::Status TimeInTurns(Contender& first, Contender& second) {
  const absl::Time deadline = absl::Now() + kTimingBudget;
  for (size_t run = 0; run < kFewestRuns || (run < kMostRuns && absl::Now() < deadline); ++run) {
    KILN_RETURN_IF_ERROR(first.TimeRun());
    KILN_RETURN_IF_ERROR(second.TimeRun());
  }
  return absl::OkStatus();
}

// True if every record chose the config that was in use already.
bool DoSameWork(Plan current, const Plan& candidate) {
  current.tuned_kernels = candidate.tuned_kernels;
  return current == candidate;
}

}  // namespace

absl::StatusOr<PlanComparison> ComparePlans(Device& device, std::string_view current,
                                            std::string_view candidate, std::string& failure) {
  KILN_ASSIGN_OR_RETURN(const Plan old_plan, DecodePlan(current));
  KILN_ASSIGN_OR_RETURN(const Plan new_plan, DecodePlan(candidate));
  PlanComparison comparison{.current = Digest::Of(current), .candidate = Digest::Of(candidate)};

  KILN_ASSIGN_OR_RETURN(Contender holder, Contender::Load(device, old_plan));
  std::optional<Contender> loaded;
  if (!DoSameWork(old_plan, new_plan)) {
    KILN_ASSIGN_OR_RETURN(loaded, Contender::Load(device, new_plan));
  }
  Contender& challenger = loaded ? *loaded : holder;

  const absl::Status agreement =
      CheckAgreement(holder.outputs(), challenger.outputs(), PlanTolerance(old_plan.precision));
  failure = std::string(agreement.message());
  if (!agreement.ok()) return comparison;

  KILN_RETURN_IF_ERROR(TimeInTurns(holder, challenger));
  comparison.correct = true;
  comparison.current_us = holder.LowerQuartileUs();
  comparison.candidate_us = challenger.LowerQuartileUs();
  return comparison;
}

}  // namespace kiln
