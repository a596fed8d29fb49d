#pragma once

#include <optional>

#include "client/cache/device_cache.h"
#include "client/fetch/plan_source.h"
#include "client/net/connection.h"

namespace kiln {

// Runs `call`, which returns a StatusOr, uploading the model if that is a file the server lacks.
auto WithModel(const Connection& connection, const PlanRequest& request, auto call) {
  if (!request.model.is_file()) return call();
  return WithUpload(call, [&] {
    return connection.UploadFile("model", request.model.contents().view(), request.call);
  });
}

// The plans of requests whose model is not a name, from a server and from the cache. Thread-safe.
class PlanFetcher {
 public:
  PlanFetcher(Connection connection, DeviceCache& cache)
      : connection_(std::move(connection)), cache_(cache) {}

  // What the server now offers. It is then kept, unless it still lacks its check and would replace
  // a plan that has one.
  absl::StatusOr<FetchedPlan> Fetch(const PlanRequest& request);
  // The same, once the server has made its check or has failed to. DeadlineExceeded if that takes
  // longer than `patience`.
  absl::StatusOr<FetchedPlan> FetchWithCheck(const PlanRequest& request,
                                             absl::Duration patience = absl::InfiniteDuration());
  // As those two, but in an outage the kept plan with a warning.
  absl::StatusOr<FetchedPlan> FetchOrKept(const PlanRequest& request);
  absl::StatusOr<FetchedPlan> FetchWithCheckOrKept(const PlanRequest& request);
  // The publisher's check, from the cache or else from the server. Empty if the request has none.
  absl::StatusOr<std::string> FetchGivenCheck(const PlanRequest& request);

  // These ask no server, and take a plan that was offered to an earlier driver too.
  std::optional<FetchedPlan> Kept(const PlanQuery& query) const;
  std::optional<FetchedPlan> LastGood(const PlanQuery& query) const;
  // Without reading the plan.
  bool HasKept(const PlanQuery& query) const;
  // The check of the whole model that came last, for this query or else for its conservative one.
  // It judges any plan of either. Empty if there is none.
  std::string NewestSelfCheck(const PlanQuery& query) const;
  // The digests of the files that a load of the request may need, with its fallbacks.
  std::set<std::string> FilesOf(const PlanRequest& request) const;

  void MarkGood(const PlanQuery& query, const FetchedPlan& plan);

 private:
  struct SealedOffer {
    v1::Signed sealed;
    v1::Offer offer;
  };

  std::optional<SealedOffer> Unseal(const v1::Signed& sealed, const PlanQuery& query) const;
  std::optional<SealedOffer> LatestOffer(const PlanQuery& query) const;
  std::optional<SealedOffer> LastGoodOffer(const PlanQuery& query) const;
  std::optional<FetchedPlan> FromCache(const std::optional<SealedOffer>& kept) const;
  bool CanProve(const std::optional<SealedOffer>& kept) const;
  absl::StatusOr<FetchedPlan> OrKept(absl::StatusOr<FetchedPlan> plan,
                                     const PlanQuery& query) const;

  // In these, `check_by` is how long to wait for the check. Unset, it is not asked for.
  absl::StatusOr<FetchedPlan> FetchWithRetries(const PlanRequest& request,
                                               std::optional<absl::Time> check_by);
  absl::StatusOr<FetchedPlan> FetchOnce(const PlanRequest& request,
                                        std::optional<absl::Time> check_by, uint64_t& downloaded);
  absl::StatusOr<SealedOffer> AwaitOffer(const PlanRequest& request,
                                         std::optional<absl::Time> check_by, bool& compiled) const;
  absl::StatusOr<SealedOffer> AskForOffer(const PlanRequest& request, bool awaits_check,
                                          bool& compiled) const;
  absl::StatusOr<FetchedPlan> Collect(const SealedOffer& offered, const PlanRequest& request,
                                      uint64_t& downloaded);

  const Connection connection_;
  DeviceCache& cache_;
};

}  // namespace kiln
