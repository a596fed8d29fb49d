#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/support/digest.h"

namespace kiln {

// A kernel that its device class has yet to measure.
struct KernelProposal {
  std::string key;
  std::string description;
  // The cost model's time for all its uses in the model.
  double estimated_us = 0;
  // The config now in use comes first.
  std::vector<std::string> configs;
};

// What a device found for one config of a kernel.
struct Measurement {
  std::string config;
  // Why the config cannot be used: it did not build, did not run or gave wrong output. Empty if it
  // is correct.
  std::string failure;
  double time_us = 0;
};

// The plan that a request points to against the one that would replace it, both run whole.
struct PlanComparison {
  Digest current;
  Digest candidate;
  // Whether the candidate ran and gave the current plan's outputs. If not, the times mean nothing.
  bool correct = false;
  double current_us = 0;
  double candidate_us = 0;
};

// The work of comparing a request's plans.
inline constexpr char kWholePlan[] = "whole plan";

// The proposing side of tuning one request, as the measuring device sees it. Whatever has been
// reported is kept, so a session can be dropped at any point.
class TuningSession {
 public:
  virtual ~TuningSession() = default;

  // The kernels worth measuring, costliest first, with at most `max_configs` configs each.
  virtual absl::StatusOr<std::vector<KernelProposal>> Propose(uint32_t max_configs) = 0;

  // Takes a kernel's key, or kWholePlan, away from other tuners until the next claim or the end of
  // the session. False if one of them has it.
  virtual absl::StatusOr<bool> Claim(const std::string& work) = 0;

  // A plan file whose operation 0 is the kernel in its plainest form and whose operation i + 1 is
  // the kernel under configs[i]. Each is run alone and must give what operation 0 gives.
  virtual absl::StatusOr<std::string> GetTrial(const std::string& key,
                                               std::span<const std::string> configs) = 0;

  // Records the winner for the device class and returns its config. Configs that the kernel does
  // not have are refused, and so is a report without a correct one.
  virtual absl::StatusOr<std::string> Report(const std::string& key,
                                             std::span<const Measurement> measurements) = 0;

  // The plan file that the records now give, unless it is the current one or was found wrong.
  virtual absl::StatusOr<std::optional<std::string>> GetCandidate() = 0;

  // Points the request to the candidate if that is correct and no slower, and returns whether it
  // did. Aborted means that another device changed one of the two plans meanwhile.
  virtual absl::StatusOr<bool> Confirm(const PlanComparison& comparison) = 0;
};

}  // namespace kiln
