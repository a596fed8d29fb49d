#include "client/loading/fallback_chain.h"

#include <algorithm>

#include "client/loading/fitting.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/names.h"

namespace kiln {

std::string Name(PlanChoice choice) {
  return NameIn({"offered", "last_good", "conservative"}, choice);
}

PlanChoice ChoiceOf(const FetchedPlan& offered) {
  if (!offered.replaces_withdrawn) return PlanChoice::kOffered;
  return offered.is_earlier_plan ? PlanChoice::kLastGood : PlanChoice::kConservative;
}

PlanRequest ConservativeRequest(const PlanRequest& request) {
  const PlanQuery plain = ConservativeQuery(request.query());
  return {request.model, plain.gpu, plain.options, request.call, request.given_check};
}

absl::StatusOr<LoadedPlan> FallbackChain::Try(FetchedPlan plan, PlanChoice choice,
                                              AfterCrash after_crash) {
  const std::string proof = ProofName(plan);
  if (choice == PlanChoice::kOffered) offered_proof_ = proof;
  if (!tried_.insert(proof).second && after_crash == AfterCrash::kPassOver)
    return absl::AlreadyExistsError("the plan has been tried");
  const std::string given_check = given_check_.value_or("");
  // That is no failure of the plan, so it is not reported as one.
  if (const absl::Status provable = RequireCheck(plan, given_check); !provable.ok()) {
    tried_.erase(proof);
    has_found_fault_ |= !plan.check_failure.empty();
    return provable;
  }
  const absl::Status status =
      LoadProven(source_.cache(), plan, given_check, request_.gpu, load_, after_crash);
  if (!status.ok() && !GroupLimitOf(status)) {
    has_found_fault_ |= IsFaultOfPlan(status);
    failures_.emplace_back(plan.digest, status);
    if (absl::IsAborted(status)) passed_over_.emplace_back(plan, choice);
  }
  KILN_RETURN_IF_ERROR(status);
  if (choice == PlanChoice::kOffered) {
    source_.fetcher().MarkGood(request_.query(), plan);
    choice = ChoiceOf(plan);
  }
  return LoadedPlan{std::move(plan), request_.query(), choice, 0, failures_};
}

absl::StatusOr<LoadedPlan> FallbackChain::TryKept(std::optional<FetchedPlan> plan,
                                                  PlanChoice choice) {
  if (!plan) return absl::NotFoundError("no such plan is kept");
  if (choice != PlanChoice::kOffered || plan->self_check.empty()) {
    std::string newest = source_.fetcher().NewestSelfCheck(request_.query());
    if (!newest.empty()) plan->self_check = std::move(newest);
  }
  return Try(*std::move(plan), choice);
}

absl::StatusOr<LoadedPlan> FallbackChain::LoadOfferedFor(const GpuInfo& gpu) {
  request_.gpu = gpu;
  PlanFetcher& fetcher = source_.fetcher();
  absl::Status failure_of_kept;
  if (std::optional<FetchedPlan> kept =
          freshness_ == Freshness::kKeptFirst ? fetcher.Kept(request_.query()) : std::nullopt) {
    absl::StatusOr<LoadedPlan> loaded = TryKept(std::move(kept), PlanChoice::kOffered);
    if (loaded.ok() || GroupLimitOf(loaded.status())) return loaded;
    // The server may have replaced it.
    failure_of_kept = loaded.status();
  }
  PlanRequest asked = request_;
  if (fetcher.HasKept(ConservativeQuery(request_.query()))) asked.call = request_.call.Impatient();
  absl::StatusOr<FetchedPlan> plan = fetcher.FetchWithCheckOrKept(asked);
  if (!plan.ok()) {
    has_found_fault_ |= !IsOutage(plan.status()) && !absl::IsUnauthenticated(plan.status()) &&
                        !absl::IsCancelled(plan.status());
    return failure_of_kept.ok() || absl::IsCancelled(plan.status()) ? plan.status()
                                                                    : failure_of_kept;
  }
  absl::StatusOr<LoadedPlan> loaded = TryKept(*std::move(plan), PlanChoice::kOffered);
  return absl::IsAlreadyExists(loaded.status()) && !failure_of_kept.ok() ? failure_of_kept : loaded;
}

absl::StatusOr<LoadedPlan> FallbackChain::LoadFallback() {
  PlanFetcher& fetcher = source_.fetcher();
  // The plan that has just failed may have passed an earlier self-check.
  if (std::optional<FetchedPlan> good = fetcher.LastGood(request_.query());
      good && std::ranges::count(failures_, good->digest, &FailedPlan::first) == 0) {
    if (auto loaded = TryKept(std::move(good), PlanChoice::kLastGood); loaded.ok()) return loaded;
  }
  PlanRequest plain = ConservativeRequest(request_);
  std::optional<FetchedPlan> kept = fetcher.Kept(plain.query());
  // The server has had its tries unless a plan came from it.
  if (kept || failures_.empty()) plain.call = plain.call.Impatient();
  if (auto loaded = TryKept(std::move(kept), PlanChoice::kConservative); loaded.ok()) return loaded;
  // A newer compiler may have mended the kept one.
  KILN_ASSIGN_OR_RETURN(FetchedPlan served, fetcher.FetchWithCheck(plain));
  return Try(std::move(served), PlanChoice::kConservative);
}

// Compilers before version 3 made no check for a large model. A cache or a bundle with such a plan
// must still serve a device that can get no other.
absl::StatusOr<LoadedPlan> FallbackChain::LoadStoredWithoutCheck() {
  std::optional<FetchedPlan> kept = source_.fetcher().Kept(request_.query());
  if (!kept || !failures_.empty()) return absl::NotFoundError("no such plan is kept");
  KILN_ASSIGN_OR_RETURN(const Plan plan, kept->file.Decode());
  if (plan.compiler_version != "1" && plan.compiler_version != "2") {
    return absl::NotFoundError("the kept plan has a check on the server");
  }
  KILN_RETURN_IF_ERROR(load_(kept->file, /*self_check=*/"", /*binaries=*/""));
  kept->warning = absl::FailedPreconditionError(
      "the plan is unproven, since an earlier release stored it without a check");
  return LoadedPlan{.plan = *std::move(kept), .query = request_.query(), .is_proven = false};
}

absl::StatusOr<LoadedPlan> FallbackChain::LoadOffered() {
  KILN_ASSIGN_OR_RETURN(given_check_, source_.fetcher().FetchGivenCheck(request_));
  return LoadWithinGroupLimit(request_.gpu,
                              [&](const GpuInfo& gpu) { return LoadOfferedFor(gpu); });
}

absl::StatusOr<LoadedPlan> FallbackChain::DescendFrom(absl::StatusOr<LoadedPlan> offered) {
  if (offered.ok() || absl::IsCancelled(offered.status()) || !given_check_) return offered;
  absl::StatusOr<LoadedPlan> other = LoadFallback();
  if (absl::IsCancelled(other.status())) return other;
  if (!other.ok()) {
    absl::StatusOr<LoadedPlan> stored = LoadStoredWithoutCheck();
    return stored.ok() ? stored : offered;
  }
  other->plan.warning = Annotate(offered.status(), other->choice == PlanChoice::kLastGood
                                                       ? "using the last good plan"
                                                       : "using the conservative plan");
  return other;
}

absl::StatusOr<LoadedPlan> FallbackChain::RetryCrashed() {
  const std::vector<std::pair<FetchedPlan, PlanChoice>> plans = std::exchange(passed_over_, {});
  // The plainest is the least likely to have been the cause.
  for (auto each = plans.rbegin(); each != plans.rend(); ++each) {
    if (auto loaded = Try(each->first, each->second, AfterCrash::kTryAgain); loaded.ok())
      return loaded;
  }
  return absl::NotFoundError("no plan that was passed over runs");
}

}  // namespace kiln
