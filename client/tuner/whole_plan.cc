#include "client/tuner/whole_plan.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/clock.h"
#include "client/tuner/checking.h"
#include "client/tuner/trial_support.h"
#include "executor/checked_load.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Plans take turns, so that a change of clock speed or another program's load meets them all.
// Within its turn a plan runs again and again, as it does in use: at 100 us a run, 1000 times in
// all.
constexpr absl::Duration kTurn = absl::Milliseconds(1);
constexpr int kFewestTurns = 7;
constexpr int kMostTurns = 100;
constexpr int kMostSeries = 3;
constexpr absl::Duration kBudgetPerPlan = absl::Milliseconds(500);

// A loaded plan, its outputs for the random inputs and the times of its runs. A run is one of each
// entry point.
class Contender {
 public:
  static absl::StatusOr<Contender> Load(Device& device, Plan plan) {
    // Random inputs may hold a bad index or divisor. Kernels are defined for those too.
    plan.checks = {};
    for (EntryPoint& entry : plan.other_entry_points) entry.checks = {};
    KILN_ASSIGN_OR_RETURN(std::unique_ptr<Model> first, device.Load(WithCpuMemory(plan)));
    Contender contender;
    for (const EntryPoint& entry : plan.other_entry_points) {
      if (!entry.refusal.empty()) continue;
      KILN_ASSIGN_OR_RETURN(std::unique_ptr<Model> other, first->OpenEntryPoint(entry.name));
      KILN_RETURN_IF_ERROR(contender.Add(std::move(other)));
    }
    if (plan.refusal.empty()) KILN_RETURN_IF_ERROR(contender.Add(std::move(first)));
    return contender;
  }

  const std::vector<Tensor>& outputs() const { return outputs_; }

  absl::Status TakeTurn() {
    std::vector<double>& times = times_[turns_++ % times_.size()];
    for (double spent = 0; spent < absl::ToDoubleMicroseconds(kTurn); spent += times.back()) {
      const absl::Time start = absl::Now();
      for (const std::unique_ptr<Model>& model : models_) KILN_RETURN_IF_ERROR(model->Run());
      times.push_back(absl::ToDoubleMicroseconds(absl::Now() - start));
    }
    return absl::OkStatus();
  }

  double TimeUs() const { return (LowerQuartile(times_[0]) + LowerQuartile(times_[1])) / 2; }
  double Noise() const { return Disagreement(LowerQuartile(times_[0]), LowerQuartile(times_[1])); }

 private:
  absl::Status Add(std::unique_ptr<Model> model) {
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, MakeRandomInputs(model->inputs()));
    KILN_RETURN_IF_ERROR(PrepareRun(*model, inputs));
    KILN_RETURN_IF_ERROR(model->Run());
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, ReadOutputs(*model));
    outputs_.insert(outputs_.end(), outputs.begin(), outputs.end());
    models_.push_back(std::move(model));
    return absl::OkStatus();
  }

  // Other programs only ever add time, and on a busy device they disturb the median.
  static double LowerQuartile(std::vector<double> times) {
    std::ranges::sort(times);
    return times[times.size() / 4];
  }

  std::vector<std::unique_ptr<Model>> models_;
  std::vector<Tensor> outputs_;
  // The microseconds of the even turns' runs and of the odd turns': two measurements.
  std::array<std::vector<double>, 2> times_;
  size_t turns_ = 0;
};

absl::Status TimeInTurns(const std::vector<Contender*>& contenders) {
  const auto is_noisy = [](const Contender* contender) {
    return contender->Noise() > kTolerableNoise;
  };
  for (int series = 0;
       series == 0 || (series < kMostSeries && std::ranges::any_of(contenders, is_noisy));
       ++series) {
    const absl::Time deadline = absl::Now() + kBudgetPerPlan * std::ssize(contenders);
    for (int turn = 0; turn < kFewestTurns || (turn < kMostTurns && absl::Now() < deadline);
         ++turn) {
      for (Contender* contender : contenders) KILN_RETURN_IF_ERROR(contender->TakeTurn());
    }
  }
  return absl::OkStatus();
}

// The plans of one proposal, loaded side by side.
class Contest {
 public:
  explicit Contest(Device& device) : device_(device) {}

  void Enter(const std::string& config, const absl::StatusOr<SharedBytes>& file) {
    source_bytes_.push_back(0);
    const absl::Status status =
        file.ok() ? Load(measurements_.size(), file->view()) : file.status();
    measurements_.push_back({config, std::string(status.message())});
  }

  absl::StatusOr<std::vector<Measurement>> Finish() && {
    std::vector<Contender*> correct;
    correct.reserve(contenders_.size());
    for (auto& [position, contender] : contenders_) correct.push_back(&contender);
    KILN_RETURN_IF_ERROR(TimeInTurns(correct));
    for (auto& [position, contender] : contenders_) {
      measurements_[position].time_us = contender.TimeUs();
      measurements_[position].noise = contender.Noise();
    }
    ShareBuildTime(load_time_, source_bytes_, measurements_);
    return std::move(measurements_);
  }

 private:
  absl::Status Load(size_t position, std::string_view file) {
    KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
    const absl::Time start = absl::Now();
    KILN_ASSIGN_OR_RETURN(Contender contender, Contender::Load(device_, plan));
    load_time_ += absl::Now() - start;
    for (const Kernel& kernel : plan.kernels) {
      source_bytes_[position] += static_cast<double>(kernel.code_bytes());
    }
    if (!contenders_.empty()) {
      KILN_RETURN_IF_ERROR(CheckAgreement(contenders_.begin()->second.outputs(),
                                          contender.outputs(), PlanTolerance(plan.precision)));
    }
    contenders_.emplace(position, std::move(contender));
    return absl::OkStatus();
  }

  Device& device_;
  // One of each per config.
  std::vector<Measurement> measurements_;
  std::vector<double> source_bytes_;
  // Those that are correct, by the position of their config.
  std::map<size_t, Contender> contenders_;
  absl::Duration load_time_;
};

// True if every record chose the config that was in use already.
bool DoSameWork(Plan current, const Plan& candidate) {
  current.tuned_kernels = candidate.tuned_kernels;
  return current == candidate;
}

}  // namespace

absl::StatusOr<PlanComparison> ComparePlans(Device& device, CheckedPlan current,
                                            CheckedPlan candidate, std::string& failure) {
  const Plan& old_plan = current.plan;
  const Plan& new_plan = candidate.plan;
  PlanComparison comparison{.current = current.digest, .candidate = candidate.digest};

  const absl::Status of_new =
      LoadAndCheck(device, WithCpuMemory(new_plan), {candidate.check}).status();
  if (absl::IsInvalidArgument(of_new))
    return absl::AbortedError("another device has changed the candidate plan, and so its check");
  failure = std::string(of_new.message());
  if (absl::IsDataLoss(of_new)) return comparison;
  KILN_RETURN_IF_ERROR(of_new);
  if (!DoSameWork(old_plan, new_plan)) {
    const absl::Status of_old =
        LoadAndCheck(device, WithCpuMemory(old_plan), {current.check}).status();
    comparison.correct = comparison.current_is_wrong = absl::IsDataLoss(of_old);
    if (comparison.current_is_wrong) return comparison;
    // InvalidArgument is a check of another plan's kernels.
    if (!absl::IsInvalidArgument(of_old)) KILN_RETURN_IF_ERROR(of_old);
  }

  KILN_ASSIGN_OR_RETURN(Contender holder, Contender::Load(device, old_plan));
  std::optional<Contender> loaded;
  if (!DoSameWork(old_plan, new_plan)) {
    KILN_ASSIGN_OR_RETURN(loaded, Contender::Load(device, new_plan));
  }
  Contender& challenger = loaded ? *loaded : holder;

  if (old_plan.compiler_version == new_plan.compiler_version) {
    const absl::Status agreement =
        CheckAgreement(holder.outputs(), challenger.outputs(), PlanTolerance(old_plan.precision));
    failure = std::string(agreement.message());
    if (!agreement.ok()) return comparison;
  }

  KILN_RETURN_IF_ERROR(TimeInTurns({&holder, &challenger}));
  comparison.correct = true;
  comparison.current_us = holder.TimeUs();
  comparison.candidate_us = challenger.TimeUs();
  if (loaded) comparison.noise = std::max(holder.Noise(), challenger.Noise());
  return comparison;
}

absl::StatusOr<std::vector<double>> TimePlans(const std::vector<PlacedPlan>& plans) {
  std::deque<Contender> contenders;
  std::vector<Contender*> all;
  for (const auto& [device, plan] : plans) {
    KILN_ASSIGN_OR_RETURN(Contender contender, Contender::Load(*device, plan));
    all.push_back(&contenders.emplace_back(std::move(contender)));
  }
  KILN_RETURN_IF_ERROR(TimeInTurns(all));
  std::vector<double> times(all.size());
  std::ranges::transform(all, times.begin(), &Contender::TimeUs);
  return times;
}

absl::StatusOr<std::vector<Measurement>> MeasureWholePlans(TuningSession& session, Device& device,
                                                           const TuningTask& proposal,
                                                           MayTry may_try) {
  Contest contest(device);
  for (const std::string& config : proposal.configs) {
    KILN_ASSIGN_OR_RETURN(const bool is_safe, may_try(config));
    const absl::StatusOr<SharedBytes> file = is_safe ? session.GetTrial(proposal.key, {&config, 1})
                                                     : absl::FailedPreconditionError(kDeadlyConfig);
    if (IsSessionLost(file.status())) return file.status();
    contest.Enter(config, file);
  }
  KILN_RETURN_IF_ERROR(may_try("").status());
  return std::move(contest).Finish();
}

}  // namespace kiln
