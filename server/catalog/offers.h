#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "plan_format/service/service.pb.h"
#include "server/catalog/checks.h"
#include "server/storage/database.h"

// What a device with one driver should run for a request.
namespace kiln {

// With only the plan. Nothing if its file has gone or is damaged.
std::optional<v1::Offer> ReadManifest(Sql& sql, const Digest& plan);

struct FoundOffer {
  std::optional<v1::Offer> offer;
  // The query or its conservative one, if that has no plan or an earlier compiler's. Only in the
  // second case is there an offer.
  std::optional<PlanQuery> to_compile;
  std::optional<CheckSource> to_check;
};

// Unless the model is published or `wants_check` is set, a check that is missing is not pending.
// NotFound means that it has to be computed from an upload that has been evicted.
absl::StatusOr<FoundOffer> FindOffer(Sql& sql, const PlanQuery& query, bool wants_check);

}  // namespace kiln
