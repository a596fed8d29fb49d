#include "client/loading/plan_ladder.h"

#include <algorithm>

#include "client/loading/fitting.h"
#include "plan_format/support/names.h"

namespace kiln {

std::string Name(Rung rung) {
  return NameIn({"offered", "last_good", "conservative", "last_resort"}, rung);
}

PlanRequest ConservativeRequest(const PlanRequest& request) {
  const PlanQuery plain = ConservativeQuery(request.query());
  return {request.model, plain.gpu, plain.options, request.call};
}

absl::StatusOr<LoadedPlan> PlanLadder::Try(FetchedPlan plan, Rung rung, bool despite_crashes) {
  const bool is_new =
      tried_.insert(Digest::OfFields({plan.digest.Hex(), plan.self_check}).Hex()).second;
  if (!is_new && !despite_crashes) return absl::AbortedError("the plan has been tried");
  const absl::Status status =
      LoadProven(source_.shelf(), plan, request_.gpu, load_, despite_crashes);
  if (!status.ok() && !GroupLimitOf(status)) {
    has_found_fault_ |= IsFaultOfPlan(status);
    failures_.emplace_back(plan.digest, status.message());
  }
  KILN_RETURN_IF_ERROR(status);
  if (rung == Rung::kOffered && !plan.is_check_pending)
    source_.fetcher().MarkGood(request_.query(), plan);
  if (plan.replaces_withdrawn) rung = Rung::kConservative;
  return LoadedPlan{std::move(plan), request_.query(), rung, 0, failures_};
}

absl::StatusOr<LoadedPlan> PlanLadder::LoadOffered(const GpuInfo& gpu) {
  request_.gpu = gpu;
  PlanFetcher& fetcher = source_.fetcher();
  absl::Status status;
  if (std::optional<FetchedPlan> kept =
          freshness_ == Freshness::kKeptFirst ? fetcher.Kept(request_.query()) : std::nullopt) {
    absl::StatusOr<LoadedPlan> loaded = Try(*std::move(kept), Rung::kOffered);
    if (loaded.ok() || GroupLimitOf(loaded.status())) return loaded;
    // The server may have replaced it.
    status = loaded.status();
  }
  PlanRequest asked = request_;
  if (fetcher.HasKept(ConservativeQuery(request_.query()))) asked.call = request_.call.Impatient();
  absl::StatusOr<FetchedPlan> plan = fetcher.FetchOrKept(asked);
  has_found_fault_ |=
      !plan.ok() && !IsOutage(plan.status()) && !absl::IsUnauthenticated(plan.status());
  absl::StatusOr<LoadedPlan> loaded =
      plan.ok() ? Try(*std::move(plan), Rung::kOffered) : plan.status();
  return loaded.ok() || status.ok() ? loaded : status;
}

absl::StatusOr<FetchedPlan> PlanLadder::Conservative() {
  PlanRequest plain = ConservativeRequest(request_);
  if (std::optional<FetchedPlan> kept = source_.fetcher().Kept(plain.query()))
    return *std::move(kept);
  // The server has had its tries unless a plan came from it.
  if (failures_.empty()) plain.call = plain.call.Impatient();
  return source_.fetcher().Fetch(plain);
}

absl::StatusOr<LoadedPlan> PlanLadder::Descend() {
  absl::StatusOr<LoadedPlan> offered =
      LoadWithinGroupLimit(request_.gpu, [&](const GpuInfo& gpu) { return LoadOffered(gpu); });
  if (offered.ok() || absl::IsCancelled(offered.status())) return offered;
  absl::StatusOr<LoadedPlan> other = offered.status();
  // The plan that has just failed may have passed an earlier self-check.
  if (std::optional<FetchedPlan> good = source_.fetcher().LastGood(request_.query());
      good &&
      std::ranges::count(failures_, good->digest, &std::pair<Digest, std::string>::first) == 0) {
    other = Try(*std::move(good), Rung::kLastGood);
  }
  if (!other.ok()) {
    if (absl::StatusOr<FetchedPlan> plain = Conservative(); plain.ok())
      other = Try(*std::move(plain), Rung::kConservative);
  }
  if (!other.ok()) return offered;
  other->plan.warning =
      Annotate(offered.status(), other->rung == Rung::kLastGood ? "using the last good plan"
                                                                : "using the conservative plan");
  return other;
}

absl::StatusOr<LoadedPlan> PlanLadder::TakeLastResort() {
  if (failures_.empty()) return absl::NotFoundError("there is no plan");
  const std::string reason = failures_.back().second;
  absl::StatusOr<FetchedPlan> plain = Conservative();
  if (!plain.ok()) {
    std::optional<FetchedPlan> kept = source_.fetcher().Kept(request_.query());
    return kept ? Try(*std::move(kept), Rung::kOffered, /*despite_crashes=*/true) : plain.status();
  }
  absl::StatusOr<LoadedPlan> loaded = Try(*plain, Rung::kConservative, /*despite_crashes=*/true);
  if (!absl::IsDataLoss(loaded.status())) return loaded;
  KILN_RETURN_IF_ERROR(load_(plain->file, "", ""));
  plain->warning =
      absl::DataLossError("no plan passes the self-check, so the results may be wrong: " + reason);
  failures_.pop_back();
  return LoadedPlan{*std::move(plain), request_.query(), Rung::kLastResort, 0, failures_};
}

}  // namespace kiln
