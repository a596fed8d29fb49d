#include "client/tuner/trial.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "client/tuner/checking.h"
#include "plan_format/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Configs take turns, so that a change of clock speed or another program's load meets them all.
constexpr int kRounds = 4;
// After two rounds, a config this many times slower than the best is not timed again.
constexpr double kHopeless = 1.5;
constexpr double kSeriesUs = 2000;
constexpr double kMostRepeats = 32;

class Trial {
 public:
  static absl::StatusOr<Trial> Load(Device& device, std::string_view file) {
    KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
    Trial trial;
    trial.tolerance_ = KernelTolerance(plan.precision);
    KILN_ASSIGN_OR_RETURN(trial.model_, device.Load(plan));
    KILN_ASSIGN_OR_RETURN(trial.inputs_, MakeRandomInputs(plan.inputs));
    KILN_RETURN_IF_ERROR(trial.RunAlone(0).status());
    KILN_ASSIGN_OR_RETURN(trial.expected_, ReadOutputs(*trial.model_));
    return trial;
  }

  std::vector<Measurement> Measure(std::span<const std::string> configs) {
    std::vector<Measurement> measurements;
    for (int i = 0; i < std::ssize(configs); ++i) {
      measurements.push_back({.config = configs[i], .time_us = INFINITY});
      Note(Check(i + 1), measurements.back());
    }
    for (int round = 0; round < kRounds; ++round) {
      const double best = std::ranges::min(measurements, {}, &Measurement::time_us).time_us;
      for (int i = 0; i < std::ssize(measurements); ++i) {
        Measurement& measurement = measurements[i];
        const bool hopeless = round >= 2 && measurement.time_us > kHopeless * best;
        if (!measurement.failure.empty() || hopeless) continue;
        const double repeats = std::clamp(kSeriesUs / measurement.time_us, 1.0, kMostRepeats);
        Note(Time(i + 1, static_cast<int>(repeats)), measurement);
      }
    }
    for (Measurement& measurement : measurements) {
      if (!measurement.failure.empty()) measurement.time_us = 0;
    }
    return measurements;
  }

 private:
  // Disturbances only ever add time, so the least is kept.
  static void Note(const absl::StatusOr<double>& time_us, Measurement& measurement) {
    measurement.time_us = time_us.ok() ? std::min(measurement.time_us, *time_us) : INFINITY;
    if (!time_us.ok()) measurement.failure = std::string(time_us.status().message());
  }

  // These return microseconds.
  absl::StatusOr<double> Time(int operation, int repeats) {
    KILN_ASSIGN_OR_RETURN(const absl::Duration time, model_->TimeOperation(operation, repeats));
    return absl::ToDoubleMicroseconds(time);
  }

  absl::StatusOr<double> RunAlone(int operation) {
    KILN_RETURN_IF_ERROR(PrepareRun(*model_, inputs_));
    return Time(operation, 1);
  }

  absl::StatusOr<double> Check(int operation) {
    KILN_ASSIGN_OR_RETURN(const double time_us, RunAlone(operation));
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, ReadOutputs(*model_));
    KILN_RETURN_IF_ERROR(CheckAgreement(expected_, outputs, tolerance_));
    return time_us;
  }

  std::unique_ptr<Model> model_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> expected_;
  Tolerance tolerance_;
};

}  // namespace

absl::StatusOr<std::vector<Measurement>> MeasureKernel(TuningSession& session, Device& device,
                                                       const std::string& key,
                                                       std::span<const std::string> configs) {
  const absl::StatusOr<std::string> file = session.GetTrial(key, configs);
  if (absl::IsUnavailable(file.status()) || absl::IsNotFound(file.status())) return file.status();
  absl::StatusOr<Trial> trial = file.ok() ? Trial::Load(device, *file) : file.status();
  if (trial.ok()) return trial->Measure(configs);
  if (configs.size() == 1) {
    return std::vector<Measurement>{{configs[0], std::string(trial.status().message())}};
  }

  // One config that does not build fails the whole trial. Halving finds it.
  const size_t half = configs.size() / 2;
  KILN_ASSIGN_OR_RETURN(auto first, MeasureKernel(session, device, key, configs.first(half)));
  KILN_ASSIGN_OR_RETURN(const auto rest,
                        MeasureKernel(session, device, key, configs.subspan(half)));
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

}  // namespace kiln
