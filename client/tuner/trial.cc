#include "client/tuner/trial.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>

#include "absl/time/clock.h"
#include "client/tuner/checking.h"
#include "client/tuner/trial_support.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// The configs run one after another, as the kernels of a model do: none finds its code in the
// instruction cache from its own last launch, and a change of clock speed meets them all.
constexpr int kFewestRounds = 3;
constexpr int kMostRounds = 9;
constexpr double kRoundUs = 20'000;
constexpr double kMostRunsPerRound = 41;

class Trial {
 public:
  // Fails if some config does not build or does not run.
  static absl::StatusOr<std::vector<Measurement>> Measure(Device& device, std::string_view file,
                                                          std::span<const std::string> configs) {
    KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
    if (plan.operations.size() != configs.size() + 1) {
      return absl::DataLossError("the trial does not have an operation for each config");
    }
    Trial trial;
    const absl::Time start = absl::Now();
    KILN_ASSIGN_OR_RETURN(trial.model_, device.Load(plan));
    const absl::Duration load_time = absl::Now() - start;

    std::vector<double> source_bytes;
    for (size_t i = 0; i < configs.size(); ++i) {
      trial.measurements_.push_back({.config = configs[i], .time_us = INFINITY});
      const Kernel& kernel = plan.kernels[plan.operations[i + 1].kernel];
      source_bytes.push_back(static_cast<double>(kernel.code_bytes()));
    }
    ShareBuildTime(load_time, source_bytes, trial.measurements_);
    KILN_RETURN_IF_ERROR(trial.Check(plan));
    KILN_RETURN_IF_ERROR(trial.Time());
    return std::move(trial.measurements_);
  }

 private:
  absl::StatusOr<std::vector<Tensor>> RunAlone(int operation, std::span<const Tensor> inputs) {
    KILN_RETURN_IF_ERROR(PrepareRun(*model_, inputs));
    KILN_ASSIGN_OR_RETURN(const absl::Duration time, model_->TimeOperation(operation, 1));
    run_us_ += absl::ToDoubleMicroseconds(time);
    return ReadOutputs(*model_);
  }

  absl::Status Check(const Plan& plan) {
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, MakeRandomInputs(plan.inputs));
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> expected, RunAlone(0, inputs));
    for (int i = 0; i < std::ssize(measurements_); ++i) {
      KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, RunAlone(i + 1, inputs));
      measurements_[i].failure =
          std::string(CheckAgreement(expected, outputs, KernelTolerance(plan.precision)).message());
    }
    return absl::OkStatus();
  }

  // Disturbances only ever add time, so the least of the rounds' medians is kept, and the next
  // shows how far to believe it.
  absl::Status Time() {
    const int runs = static_cast<int>(std::clamp(kRoundUs / run_us_, 1.0, kMostRunsPerRound));
    std::vector<std::multiset<double>> medians(measurements_.size());
    for (int round = 0; round < kFewestRounds || (round < kMostRounds && IsNoisy()); ++round) {
      KILN_ASSIGN_OR_RETURN(const std::vector<OperationTime> times, model_->Profile(runs));
      for (size_t i = 0; i < measurements_.size(); ++i) {
        medians[i].insert(absl::ToDoubleMicroseconds(times[i + 1].duration));
        measurements_[i].time_us = *medians[i].begin();
        if (round > 0)
          measurements_[i].noise =
              Disagreement(*medians[i].begin(), *std::next(medians[i].begin()));
      }
    }
    return absl::OkStatus();
  }

  // Only the config in use and the fastest decide anything.
  bool IsNoisy() const {
    const auto fastest = std::ranges::min_element(measurements_, {}, &Measurement::time_us);
    return std::max(measurements_.front().noise, fastest->noise) > kTolerableNoise;
  }

  std::unique_ptr<Model> model_;
  std::vector<Measurement> measurements_;
  // Roughly what a run of all operations takes.
  double run_us_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Measurement>> MeasureKernel(TuningSession& session, Device& device,
                                                       const std::string& key,
                                                       std::span<const std::string> configs) {
  const absl::StatusOr<SharedBytes> file = session.GetTrial(key, configs);
  if (IsSessionLost(file.status())) return file.status();
  absl::StatusOr<std::vector<Measurement>> trial =
      file.ok() ? Trial::Measure(device, file->view(), configs) : file.status();
  if (trial.ok()) return trial;
  if (configs.size() == 1) {
    return std::vector<Measurement>{{configs[0], std::string(trial.status().message())}};
  }

  // One config that does not build or run fails the whole trial. Halving finds it.
  const size_t half = configs.size() / 2;
  KILN_ASSIGN_OR_RETURN(auto first, MeasureKernel(session, device, key, configs.first(half)));
  KILN_ASSIGN_OR_RETURN(const auto rest,
                        MeasureKernel(session, device, key, configs.subspan(half)));
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

}  // namespace kiln
