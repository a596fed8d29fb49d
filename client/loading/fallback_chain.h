#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "client/fetch/remote_source.h"
#include "client/loading/prover.h"

namespace kiln {

enum class Freshness : uint8_t {
  // What is kept is used, unless the server has withdrawn its version. News is fetched in the
  // background.
  kKeptFirst,
  // The server is asked first, and what is kept is used only if it fails to answer.
  kLatest,
};

// Which of a model's plans runs. The numbers are those of kiln/client.h.
enum class PlanChoice : uint8_t { kOffered, kLastGood, kConservative };
// "offered", "last_good" or "conservative".
std::string Name(PlanChoice choice);

// That of a plan which the server has offered.
PlanChoice ChoiceOf(const FetchedPlan& offered);

// With DataLoss if it failed its check, and Aborted if a process had died under it.
using FailedPlan = std::pair<Digest, absl::Status>;

struct LoadedPlan {
  FetchedPlan plan;
  // With the group limit that the plan was made for.
  PlanQuery query;
  PlanChoice choice = PlanChoice::kOffered;
  // 0 for a model that is not a name.
  uint32_t version = 0;
  // The plans that were passed over, and why.
  std::vector<FailedPlan> failures;
  // Whether it has passed its checks on this driver. Only a plan that was stored without any has
  // not.
  bool is_proven = true;
};

// Tries the plans of one model, from the best to the plainest, until one loads and passes.
class FallbackChain {
 public:
  // The request's model is not a name. `load` must outlive this.
  FallbackChain(RemoteSource& source, PlanRequest request, Freshness freshness, LoadFunction load)
      : source_(source), request_(std::move(request)), freshness_(freshness), load_(load) {}

  // The first step: what the server offers, or has last offered.
  absl::StatusOr<LoadedPlan> LoadOffered();
  // The other steps, if that has failed. The error is then that of the offered plan.
  absl::StatusOr<LoadedPlan> DescendFrom(absl::StatusOr<LoadedPlan> offered);
  absl::StatusOr<LoadedPlan> Descend() { return DescendFrom(LoadOffered()); }
  // After Descend has failed, here and for every other version: the plans that it passed over
  // because a process had died under them.
  absl::StatusOr<LoadedPlan> RetryCrashed();

  // Whether a plan failed on the device in a way that would recur, or the server refused to make
  // one.
  bool has_found_fault() const { return has_found_fault_; }
  // The ProofName of the plan that the server offers. Empty if there is none.
  const std::string& offered_proof() const { return offered_proof_; }
  const std::vector<FailedPlan>& failures() const { return failures_; }

 private:
  absl::StatusOr<LoadedPlan> LoadOfferedFor(const GpuInfo& gpu);
  absl::StatusOr<LoadedPlan> LoadFallback();
  absl::StatusOr<LoadedPlan> LoadStoredWithoutCheck();
  // A kept plan is judged by the newest check, which may know of a fault that its own did not.
  absl::StatusOr<LoadedPlan> TryKept(std::optional<FetchedPlan> plan, PlanChoice choice);
  absl::StatusOr<LoadedPlan> Try(FetchedPlan plan, PlanChoice choice,
                                 AfterCrash after_crash = AfterCrash::kPassOver);

  RemoteSource& source_;
  PlanRequest request_;
  const Freshness freshness_;
  const LoadFunction load_;
  // Unset until it has been fetched.
  std::optional<std::string> given_check_;
  std::set<std::string> tried_;
  std::vector<std::pair<FetchedPlan, PlanChoice>> passed_over_;
  std::string offered_proof_;
  std::vector<FailedPlan> failures_;
  bool has_found_fault_ = false;
};

// The request for the plan of ConservativeQuery.
PlanRequest ConservativeRequest(const PlanRequest& request);

}  // namespace kiln
