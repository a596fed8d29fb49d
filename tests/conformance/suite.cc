#include "tests/conformance/suite.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "plan_format/plan/agreement.h"
#include "plan_format/support/status_macros.h"

namespace kiln::conformance {
namespace {

// ONNX's own tolerances.
constexpr double kRelativeTolerance = 1e-3;
constexpr double kAbsoluteTolerance = 1e-7;
// An element that cancels to almost nothing keeps the rounding errors of its terms, so a few f32
// steps of the tensor's largest element are allowed too.
constexpr double kCancellationTolerance = 1e-6;

bool IsAllowedRefusal(const absl::Status& error) {
  static constexpr std::array kReasons = {"unsupported operators", "dtype", "known when compiling",
                                          "random"};
  if (absl::IsResourceExhausted(error)) return true;
  return absl::IsUnimplemented(error) && std::ranges::any_of(kReasons, [&](const char* reason) {
           return absl::StrContains(error.message(), reason);
         });
}

absl::Status Compare(const Tensor& actual, const Tensor& expected) {
  const double slack = kAbsoluteTolerance + kCancellationTolerance * MagnitudesOf(expected).largest;
  return CheckAgreement(expected, actual, {.absolute = slack, .relative = kRelativeTolerance});
}

absl::Status CompareForms(const Tensor& actual, const Tensor& expected) {
  if (actual.type == expected.type && actual.shape == expected.shape) return absl::OkStatus();
  return absl::InternalError("it has another dtype or shape");
}

// Returns whether the values were compared. In ONNX, only a random operator has a state.
absl::StatusOr<bool> RunCase(const std::filesystem::path& folder, const Engine& engine,
                             const std::optional<Bounds>& bounds) {
  KILN_ASSIGN_OR_RETURN(const std::vector<Trial> trials, ImportCase(folder, bounds));
  const bool is_random = !trials.front().graph.states().empty();
  const auto compare = is_random ? CompareForms : Compare;
  for (const Trial& trial : trials) {
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, engine.run(trial.graph, trial.inputs));
    if (outputs.size() != trial.expected.size()) {
      return absl::InternalError(
          absl::StrCat(outputs.size(), " outputs instead of ", trial.expected.size()));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      KILN_RETURN_IF_ERROR(
          Annotate(compare(outputs[i], trial.expected[i]), absl::StrCat("output ", i)));
    }
  }
  return !is_random;
}

}  // namespace

absl::StatusOr<Tally> RunSuite(const std::filesystem::path& folder, const Engine& engine,
                               Shard shard, std::ostream& log,
                               const std::optional<Bounds>& bounds) {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> cases, ListCases(folder));
  Tally tally;
  for (size_t i = shard.index; i < cases.size(); i += shard.count) {
    // The name comes first, so that a crash can be traced.
    const std::string name = cases[i].filename().string();
    log << name << ": " << std::flush;
    const absl::StatusOr<bool> compared = RunCase(cases[i], engine, bounds);
    const absl::Status& status = compared.status();
    const std::string why = absl::StrReplaceAll(status.message(), {{"\n ", ""}});
    if (compared.ok() && !*compared) {
      ++tally.random;
      log << "random\n";
    } else if (status.ok()) {
      ++tally.passed;
      log << "passed\n";
    } else if (IsAllowedRefusal(status)) {
      ++tally.refused;
      log << "refused: " << why << "\n";
    } else {
      tally.failures.push_back(absl::StrCat(name, ": ", why));
      log << "FAILED: " << why << "\n";
    }
  }
  return tally;
}

}  // namespace kiln::conformance
