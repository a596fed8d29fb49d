#include "server/services/statements.h"

#include "server/catalog/releases.h"
#include "server/catalog/requests.h"

namespace kiln {
namespace {

constexpr uint64_t kMappingBytes = 8 << 20;
constexpr uint64_t kOfferBytes = 32 << 20;
// A withdrawn plan may need itself and its conservative one, and either may be evicted at once.
constexpr int kMostCompiles = 4;

absl::Status NotForDevices() {
  return absl::PermissionDeniedError("a device may ask only for published models");
}

}  // namespace

Statements::Statements(const Replica& replica)
    : replica_(replica),
      keys_(replica.database, kMappingBytes),
      mappings_(replica.database, kMappingBytes,
                [](const SignedMapping& kept) { return 3 * kept.sealed.ByteSizeLong(); }),
      offers_(replica.database, kOfferBytes,
              [](const SignedOffer& kept) { return 2 * kept.sealed.ByteSizeLong(); }) {}

absl::StatusOr<v1::Signed> Statements::Seal(const google::protobuf::MessageLite& statement) {
  const auto read = [](Sql& sql) -> absl::StatusOr<Keys> {
    KILN_ASSIGN_OR_RETURN(std::vector<SigningKey> signing, ReadSigningKeys(sql));
    return Keys{std::move(signing), ReadSuccessions(sql)};
  };
  KILN_ASSIGN_OR_RETURN(const auto keys,
                        keys_.Get("", [&] { return replica_.database.Read(read); }));
  v1::Signed sealed = Sign(statement, keys->signing);
  sealed.mutable_successions()->Add(keys->successions.begin(), keys->successions.end());
  return sealed;
}

absl::StatusOr<std::shared_ptr<const Statements::SignedMapping>> Statements::Resolve(
    const ModelName& name) {
  return mappings_.Get(name.Whole().ToString(), [&]() -> absl::StatusOr<SignedMapping> {
    SignedMapping loaded;
    KILN_ASSIGN_OR_RETURN(loaded.mapping,
                          replica_.database.Read([&](Sql& sql) { return ResolveName(sql, name); }));
    KILN_ASSIGN_OR_RETURN(loaded.sealed, Seal(loaded.mapping));
    return loaded;
  });
}

absl::StatusOr<Statements::SignedOffer> Statements::Load(const PlanQuery& query, Role role,
                                                         PlanQuery& missing) {
  SignedOffer loaded;
  KILN_ASSIGN_OR_RETURN(std::optional<FoundOffer> found, replica_.database.Read([&](Sql& sql) {
    loaded.is_published = IsPublished(sql, query.model);
    return FindOffer(sql, query, missing);
  }));
  if (!found)
    return loaded.is_published || role > Role::kDevice ? absl::NotFoundError("") : NotForDevices();
  if (found->needs_check) replica_.checker.Request(query);
  KILN_ASSIGN_OR_RETURN(loaded.sealed, Seal(found->offer));
  loaded.digest = Digest::Of(loaded.sealed.SerializeAsString()).Hex();
  loaded.offer = std::move(found->offer);
  // Only the sealed copy needs them.
  google::protobuf::RepeatedPtrField<v1::Segment>().Swap(loaded.offer.mutable_segments());
  return loaded;
}

absl::StatusOr<v1::GetPlanResponse> Statements::Offer(const PlanQuery& query, Role role,
                                                      const std::string& known_offer) {
  const std::string key = RequestKey(query).Hex() + DriverDigest(query.gpu).Hex();
  v1::GetPlanResponse response;
  for (int compiles = 0; compiles <= kMostCompiles; ++compiles) {
    PlanQuery missing;
    const auto found = offers_.Get(key, [&] { return Load(query, role, missing); });
    if (absl::IsNotFound(found.status())) {
      KILN_ASSIGN_OR_RETURN(const bool compiled, replica_.planner.Compile(missing));
      response.set_compiled(response.compiled() || compiled);
      continue;
    }
    KILN_RETURN_IF_ERROR(found.status());
    const SignedOffer& offer = **found;
    if (!offer.is_published && role == Role::kDevice) return NotForDevices();
    if (!response.compiled()) replica_.ledger.Count("hits");
    replica_.ledger.NoteOffer(offer.offer, query, role);
    response.set_plan(offer.offer.plan());
    if (offer.digest != known_offer) *response.mutable_offer() = offer.sealed;
    return response;
  }
  return absl::UnavailableError("the plan keeps leaving the cache");
}

}  // namespace kiln
