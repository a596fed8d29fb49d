#pragma once

#include <optional>

#include "client/cache/shelf.h"
#include "client/net/connection.h"
#include "client/plan_source.h"

namespace kiln {

// Runs `call`, which returns a StatusOr, uploading the model if that is a file the server lacks.
auto WithModel(const Connection& connection, const PlanRequest& request, auto call) {
  if (!request.model.is_file()) return call();
  return WithUpload(
      call, [&] { return connection.UploadFile("model", request.model.contents(), request.call); });
}

// The plans of requests whose model is not a name, from a server and from the shelf. Thread-safe.
class PlanFetcher {
 public:
  PlanFetcher(Connection connection, Shelf& shelf)
      : connection_(std::move(connection)), shelf_(shelf) {}

  // What the server now offers, which is then kept.
  absl::StatusOr<FetchedPlan> Fetch(const PlanRequest& request);
  // The same, but in an outage the kept plan with a warning.
  absl::StatusOr<FetchedPlan> FetchOrKept(const PlanRequest& request);

  // These ask no server, and take a plan that was offered to an earlier driver too.
  std::optional<FetchedPlan> Kept(const PlanQuery& query) const;
  std::optional<FetchedPlan> LastGood(const PlanQuery& query) const;
  // Without reading the plan.
  bool HasKept(const PlanQuery& query) const;
  // The digests of the files that Kept and LastGood would read.
  std::set<std::string> FilesOf(const PlanQuery& query) const;

  void MarkGood(const PlanQuery& query, const FetchedPlan& plan);

 private:
  struct SealedOffer {
    v1::Signed sealed;
    v1::Offer offer;
  };

  std::optional<SealedOffer> Unseal(const v1::Signed& sealed, const PlanQuery& query) const;
  std::optional<SealedOffer> LatestOffer(const PlanQuery& query) const;
  std::optional<SealedOffer> LastGoodOffer(const PlanQuery& query) const;
  std::optional<FetchedPlan> FromShelf(const std::optional<SealedOffer>& kept) const;
  absl::StatusOr<SealedOffer> AskForOffer(const PlanRequest& request, bool& compiled) const;
  absl::StatusOr<FetchedPlan> FetchOnce(const PlanRequest& request, uint64_t& downloaded);
  absl::StatusOr<FetchedPlan> Collect(const SealedOffer& offered, const PlanRequest& request,
                                      uint64_t& downloaded);

  const Connection connection_;
  Shelf& shelf_;
};

}  // namespace kiln
