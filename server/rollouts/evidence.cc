#include "server/rollouts/evidence.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace kiln {
namespace {

// A fleet has hundreds of drivers, and each is judged many times. So "worse" takes evidence that
// chance gives very rarely: failures that a version at the very limit shows once in 10,000 looks,
// or a slowdown of 4.5 standard errors, of which 2 lie past the limit.
constexpr double kChanceOfWorse = 1e-4;
constexpr double kErrorsAboveEqual = 4.5;
constexpr double kErrorsAboveLimit = 2;
// The spread is an estimate too. By Student's t that takes (z² + 1) / 4df more standard errors, and
// quartiles have 0.37 degrees of freedom for each vote.
constexpr double kDoubtOfSpread = (kErrorsAboveEqual * kErrorsAboveEqual + 1) / (4 * 0.37);
// Among fewer, liars would too often be the majority.
constexpr size_t kFewestToBeSlow = 6;
// "Fine" only leads to the next stage, where the evidence is weighed again.
constexpr double kChanceOfFine = 0.25;
constexpr double kErrorsBelowLimit = 1;

// Of logarithms. Devices' histograms are no finer.
constexpr double kLeastSpread = 0.05;
// For a normal distribution: its quartiles' distance in standard deviations, and the standard error
// of a median over that of a mean.
constexpr double kQuartileDistance = 1.349;
constexpr double kMedianError = 1.253;

// The chance of at least so many failures among that many devices, each of which fails at that
// rate.
double ChanceOfAtLeast(int failures, int devices, double rate) {
  double below = 0;
  double log_chance = devices * std::log1p(-rate);
  for (int count = 0; count < failures; ++count) {
    below += std::exp(log_chance);
    log_chance += std::log((devices - count) * rate / ((count + 1) * (1 - rate)));
  }
  return 1 - below;
}

Finding JudgeFailures(const v1::Evidence& counts, const v1::RolloutRules& rules) {
  const double old_devices = std::max(counts.old_devices(), 1U);
  const double old_rate = counts.old_failing() / old_devices;
  const double tolerated = old_rate + std::sqrt(old_rate * (1 - old_rate) / old_devices) +
                           (rules.max_failures() + rules.liars()) / 100;
  if (tolerated >= 1) return Finding::kFine;
  const double chance = ChanceOfAtLeast(static_cast<int>(counts.new_failing()),
                                        static_cast<int>(counts.new_devices()), tolerated);
  if (chance < kChanceOfWorse) return Finding::kWorse;
  return chance > kChanceOfFine ? Finding::kFine : Finding::kUnclear;
}

std::vector<double> SortedLogLatencies(const std::vector<Vote>& votes) {
  std::vector<double> logs;
  for (const Vote& vote : votes) {
    if (vote.latency_us > 0) logs.push_back(std::log(vote.latency_us));
  }
  std::ranges::sort(logs);
  return logs;
}

double QuantileOf(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - static_cast<double>(below));
}

// The nearest, and never a blend of two, which one extreme vote could drag along.
double VoteAt(const std::vector<double>& sorted, double share) {
  return sorted[static_cast<size_t>(
      std::ceil(share * static_cast<double>(sorted.size() - 1) - 0.5))];
}

// Of the difference between the two medians.
double StandardError(const std::vector<double>& before, const std::vector<double>& after) {
  std::vector<double> deviations;
  double variance = 0;
  for (const std::vector<double>* logs : {&before, &after}) {
    const double median = QuantileOf(*logs, 0.5);
    for (const double each : *logs) deviations.push_back(each - median);
    variance += 1 / static_cast<double>(logs->size());
  }
  std::ranges::sort(deviations);
  const double spread =
      (QuantileOf(deviations, 0.75) - QuantileOf(deviations, 0.25)) / kQuartileDistance;
  return kMedianError * std::max(spread, kLeastSpread) * std::sqrt(variance);
}

Finding JudgeLatencies(const Votes& votes, const v1::RolloutRules& rules, v1::Evidence& evidence) {
  const std::vector<double> before = SortedLogLatencies(votes.old_version);
  const std::vector<double> after = SortedLogLatencies(votes.new_version);
  if (!before.empty()) evidence.set_old_latency_us(std::exp(QuantileOf(before, 0.5)));
  if (!after.empty()) evidence.set_new_latency_us(std::exp(QuantileOf(after, 0.5)));
  if (before.size() < rules.min_devices()) return Finding::kFine;
  // Times are waited for only where most devices take them.
  const bool is_short = after.size() < rules.min_devices();
  const Finding of_few =
      2 * before.size() >= votes.old_version.size() ? Finding::kUnclear : Finding::kFine;
  if (is_short && after.size() < kFewestToBeSlow) return of_few;

  const double error = StandardError(before, after);
  const double limit = std::log(rules.max_slowdown());
  // Liars can move a median by as many places as there are of them.
  const double liars = rules.liars() / 100;
  const double least = VoteAt(after, 0.5 - liars) - VoteAt(before, 0.5 + liars);
  const double doubt = 1 + kDoubtOfSpread / static_cast<double>(before.size() + after.size());
  if (least > kErrorsAboveEqual * doubt * error && least > limit + kErrorsAboveLimit * error)
    return Finding::kWorse;
  if (is_short) return of_few;
  const double likeliest = QuantileOf(after, 0.5) - QuantileOf(before, 0.5);
  return likeliest + kErrorsBelowLimit * error < limit ? Finding::kFine : Finding::kUnclear;
}

}  // namespace

Judgement JudgeVotes(const Votes& votes, const v1::RolloutRules& rules) {
  v1::Evidence evidence;
  evidence.set_old_devices(votes.old_version.size());
  evidence.set_old_failing(std::ranges::count(votes.old_version, true, &Vote::is_failing));
  evidence.set_new_devices(votes.new_version.size());
  evidence.set_new_failing(std::ranges::count(votes.new_version, true, &Vote::is_failing));
  const Finding failures = JudgeFailures(evidence, rules);
  Finding finding = std::min(failures, JudgeLatencies(votes, rules, evidence));
  if (failures == Finding::kWorse) {
    evidence.set_finding(
        absl::StrFormat("fails on %d of %d", evidence.new_failing(), evidence.new_devices()));
  } else if (finding == Finding::kWorse) {
    evidence.set_finding(absl::StrFormat("%.2f times as slow",
                                         evidence.new_latency_us() / evidence.old_latency_us()));
  } else if (evidence.new_devices() < rules.min_devices()) {
    finding = Finding::kTooFew;
    evidence.set_finding("too few reports");
  } else {
    evidence.set_finding(finding == Finding::kFine ? "fine" : "unclear");
  }
  const bool seems_slow =
      evidence.old_latency_us() > 0 &&
      evidence.new_latency_us() > rules.max_slowdown() * evidence.old_latency_us();
  return {finding, evidence, failures != Finding::kFine || seems_slow};
}

}  // namespace kiln
