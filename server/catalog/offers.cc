#include "server/catalog/offers.h"

#include "plan_format/support/status_macros.h"
#include "server/catalog/releases.h"
#include "server/catalog/requests.h"

namespace kiln {
namespace {

bool IsWithdrawn(Sql& sql, const Digest& plan, const Digest& driver) {
  return sql
      .Row("SELECT 1 FROM verdicts WHERE plan = $1 AND driver = $2 AND state = 'withdrawn'", plan,
           driver)
      .has_value();
}

// The plan that a request points to, with the driver's binaries and the check that it needs.
FoundOffer OfferPointer(Sql& sql, const PlanQuery& query, const std::optional<Pointer>& pointer) {
  FoundOffer found = {pointer ? ReadManifest(sql, pointer->plan) : std::nullopt};
  if (!pointer || !found.offer) return {.to_compile = query};
  if (pointer->is_outdated) found.to_compile = query;
  if (const auto binaries = sql.Row("SELECT file FROM binaries WHERE code = $1 AND driver = $2",
                                    pointer->code, DriverDigest(query.gpu))) {
    found.offer->set_binaries(binaries->Text(0));
  }
  found.to_check = CheckOf(query, *pointer);
  return found;
}

// An earlier compiler's plan serves only if this compiler's check can judge it.
FoundOffer OfferFallback(Sql& sql, const PlanQuery& query, const Pointer& own) {
  if (own.earlier_plan && own.records.empty() &&
      !IsWithdrawn(sql, *own.earlier_plan, DriverDigest(query.gpu))) {
    if (std::optional<v1::Offer> earlier = ReadManifest(sql, *own.earlier_plan)) {
      earlier->set_is_earlier_plan(true);
      return {.offer = std::move(earlier), .to_check = CheckSource::OfModel(query)};
    }
  }
  const PlanQuery plain = ConservativeQuery(query);
  return OfferPointer(sql, plain, FindRequest(sql, RequestKey(plain)));
}

// Returns whether it has to be computed.
absl::StatusOr<bool> AddCheck(Sql& sql, const CheckSource& source, bool wants_check,
                              v1::Offer& offer) {
  if (const std::optional<ComputedCheck> check = FindCheck(sql, source.key)) {
    *(source.is_of_kernels() ? offer.mutable_kernel_check() : offer.mutable_self_check()) =
        check->file;
    offer.set_check_failure(check->failure);
    return check->is_due_again;
  }
  const Digest& model = source.query.model;
  const bool is_published = IsPublished(sql, model);
  if (!is_published && !wants_check) return false;
  if (sql.Row("SELECT 1 FROM files WHERE digest = $1 AND damaged = 0", model)) {
    offer.set_check_pending(true);
    return true;
  }
  if (!is_published) return absl::NotFoundError("the server lacks the model " + model.Hex());
  offer.set_check_failure("the server's copy of the model is damaged; publish it again");
  return false;
}

}  // namespace

std::optional<v1::Offer> ReadManifest(Sql& sql, const Digest& plan) {
  const auto row = sql.Row(
      "SELECT manifest FROM file_parts JOIN files USING (digest) WHERE digest = $1 AND damaged = 0",
      plan);
  v1::Offer offer;
  return row && offer.ParseFromString(row->Text(0)) ? std::optional(offer) : std::nullopt;
}

absl::StatusOr<FoundOffer> FindOffer(Sql& sql, const PlanQuery& query, bool wants_check) {
  const Digest request = RequestKey(query);
  const Digest driver = DriverDigest(query.gpu);
  const std::optional<Pointer> own = FindRequest(sql, request);
  if (!own) return FoundOffer{.to_compile = query};
  const bool is_withdrawn = IsWithdrawn(sql, own->plan, driver);
  if (is_withdrawn && own->is_outdated) return FoundOffer{.to_compile = query};
  FoundOffer found = is_withdrawn ? OfferFallback(sql, query, *own) : OfferPointer(sql, query, own);
  if (!found.offer || !found.to_check) return found;
  v1::Offer& offer = *found.offer;
  offer.set_request(request.Hex());
  offer.set_driver(driver.Hex());
  offer.set_sequence(own->sequence);
  if (is_withdrawn) offer.set_withdrawn(own->plan.Hex());
  KILN_ASSIGN_OR_RETURN(const bool is_needed, AddCheck(sql, *found.to_check, wants_check, offer));
  if (!is_needed) found.to_check.reset();
  return found;
}

}  // namespace kiln
