#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

// A choice that is worth measuring: a class's launch cost, a model's storage or cuts, or the config
// of a kernel.
struct TuningTask {
  // A digest of the kernel generator's version and of what is computed, never of names or weights.
  std::string key;
  std::string description;
  // The cost model's time for all its uses in the model.
  double estimated_us = 0;
  // The config in use comes first. Any prefix is a varied choice.
  std::vector<std::string> configs;
  // Whether each config is a plan of its own, to be timed whole. The outcome changes the tasks that
  // follow, so they wait for it.
  bool whole_plans = false;
  // For a kernel: a key that it shares with those of its kind whose extents round to the same
  // powers of two. Such a record serves where there is none under `key`, if it is among `configs`.
  // Devices are not sent it.
  std::string near_key;
};

// What a device found for one config.
struct Measurement {
  std::string config;
  // Why the config cannot be used: it did not build, did not run or gave wrong output. Empty if it
  // is correct.
  std::string failure;
  double time_us = 0;
  // Its share of the time that the driver took to load the trial.
  double build_ms = 0;
  // How far repeats of the measurement still disagreed in the end, as a share of the time.
  double noise = 0;
};

// The plan that a request points to against the one that would replace it, both run whole.
struct PlanComparison {
  Digest current;
  Digest candidate;
  // Whether the candidate ran and passed its check. If not, the times mean nothing.
  bool correct = false;
  double current_us = 0;
  double candidate_us = 0;
  // As in Measurement. Plans that do the same work have equal times and no noise.
  double noise = 0;
  // The current plan failed the check that the candidate passed. It was not timed.
  bool current_is_wrong = false;

  bool CandidateWins() const {
    return correct && (current_is_wrong || candidate_us * (1 + noise) <= current_us);
  }
};

// The answer to a claim.
struct Grant {
  bool is_granted = false;
  // How many earlier holders died or hung while they had the work.
  uint32_t abandoned = 0;
};

// The work of comparing a request's plans.
inline constexpr char kWholePlan[] = "whole plan";
// Work that this many holders have died or hung on is taken to be the cause. One may be chance.
inline constexpr uint32_t kMostAbandonments = 2;

// The proposing side of tuning one request, as the measuring device sees it. Whatever has been
// reported is kept, so a session can be dropped at any point.
class TuningSession {
 public:
  virtual ~TuningSession() = default;

  // Proposals of whole plans, and then the kernels, costliest first. A choice has at most
  // `max_configs` configs.
  virtual absl::StatusOr<std::vector<TuningTask>> Propose(uint32_t max_configs) = 0;

  // Takes work, such as a proposal's key or kWholePlan, away from the class's other tuners until
  // the next claim or the end of the session. "KEY/PART" keeps KEY, and tells later holders which
  // part was under way.
  virtual absl::StatusOr<Grant> Claim(const std::string& work) = 0;

  // A plan file whose operation 0 is the kernel in its plainest form and whose operation i + 1 is
  // the kernel under configs[i]. Each is run alone and must give what operation 0 gives. For
  // a proposal of whole plans, the plan of the one config given.
  virtual absl::StatusOr<SharedBytes> GetTrial(const std::string& key,
                                               std::span<const std::string> configs) = 0;

  // Records the winner for the device class and returns its config. Configs that were not
  // proposed are refused, and so is a report without a correct one. Here and in GetTrial, Aborted
  // means that the model has no such kernel, as happens when another device changes its cuts.
  virtual absl::StatusOr<std::string> Report(const std::string& key,
                                             std::span<const Measurement> measurements) = 0;

  // The plan file that the records now give, unless it is the current one or was found wrong.
  virtual absl::StatusOr<std::optional<SharedBytes>> GetCandidate() = 0;

  // The check of that plan, from the interpreter. Unless it is one of kernels, it judges any plan
  // of the request.
  virtual absl::StatusOr<std::string> GetCandidateCheck() = 0;

  // Points the request to the candidate if that wins, and returns whether it
  // did. Aborted means that another device changed one of the two plans meanwhile.
  virtual absl::StatusOr<bool> Confirm(const PlanComparison& comparison) = 0;
};

}  // namespace kiln
