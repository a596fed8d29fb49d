#include "server/services/statements.h"

#include "absl/time/clock.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/protocol/wire.h"
#include "server/catalog/offers.h"
#include "server/catalog/releases.h"
#include "server/catalog/rollouts.h"

namespace kiln {
namespace {

constexpr uint64_t kMappingBytes = 8 << 20;
constexpr uint64_t kOfferBytes = 32 << 20;
// A withdrawn plan may need itself and its conservative one, and either may be evicted at once.
constexpr int kMostCompiles = 4;
constexpr absl::Duration kLongestWaitForCheck = absl::Seconds(3);
constexpr absl::Duration kLookForCheckEvery = absl::Milliseconds(10);

absl::Status NotForDevices() {
  return absl::PermissionDeniedError("a device may ask only for published models");
}

// Whether the compiler failed, and did not refuse the model. A model that it now refuses is one
// that an earlier compiler may have got wrong.
bool IsCompilersFault(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsInternal(status) ||
         (absl::IsResourceExhausted(status) && !RetryAfterOf(status));
}

std::string OfferKey(const PlanQuery& query, bool wants_check) {
  return absl::StrCat(RequestKey(query).Hex(), DriverDigest(query.gpu).Hex(), wants_check);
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
    const ModelName& name, const std::optional<DriverKey>& driver) {
  std::string key = name.Whole().ToString();
  if (driver) {
    KILN_ASSIGN_OR_RETURN(auto common, Resolve(name));
    if (!common->mapping.varies_by_driver()) return common;
    absl::StrAppend(&key, " ", driver->device_class, driver->driver);
  }
  return mappings_.Get(key, [&]() -> absl::StatusOr<SignedMapping> {
    SignedMapping loaded;
    KILN_ASSIGN_OR_RETURN(loaded.mapping, replica_.database.Read([&](Sql& sql) {
      return MappingFor(sql, name, driver);
    }));
    KILN_ASSIGN_OR_RETURN(loaded.sealed, Seal(loaded.mapping));
    return loaded;
  });
}

absl::StatusOr<Statements::SignedOffer> Statements::Load(const PlanQuery& query, Role role,
                                                         bool wants_check,
                                                         std::optional<PlanQuery>& missing) {
  SignedOffer loaded;
  KILN_ASSIGN_OR_RETURN(FoundOffer found,
                        replica_.database.Read([&](Sql& sql) -> absl::StatusOr<FoundOffer> {
                          loaded.is_published = IsPublished(sql, query.model);
                          if (!loaded.is_published && role == Role::kDevice) return NotForDevices();
                          return FindOffer(sql, query, wants_check);
                        }));
  if (!found.offer) {
    missing = std::move(found.to_compile);
    return absl::NotFoundError("");
  }
  if (found.to_check) replica_.checker.Request(*std::move(found.to_check));
  KILN_ASSIGN_OR_RETURN(loaded.sealed, Seal(*found.offer));
  loaded.digest = Digest::Of(loaded.sealed.SerializeAsString()).Hex();
  loaded.offer = *std::move(found.offer);
  loaded.outdated = std::move(found.to_compile);
  // Only the sealed copy needs them.
  google::protobuf::RepeatedPtrField<v1::Segment>().Swap(loaded.offer.mutable_segments());
  return loaded;
}

absl::StatusOr<std::shared_ptr<const Statements::SignedOffer>> Statements::FindOrCompile(
    const PlanQuery& query, bool wants_check, const Exchange& exchange, bool& has_compiled) {
  const Role role = exchange.caller.role;
  const std::string key = OfferKey(query, wants_check);
  for (int compiles = 0; compiles <= kMostCompiles; ++compiles) {
    std::optional<PlanQuery> missing;
    const auto load = [&] { return Load(query, role, wants_check, missing); };
    absl::StatusOr<std::shared_ptr<const SignedOffer>> found = offers_.Get(key, load);
    // Another replica's compile does not show in what is kept hot.
    if (found.ok() && (*found)->outdated) {
      if (absl::StatusOr<SignedOffer> fresh = load(); fresh.ok())
        found = std::make_shared<const SignedOffer>(*std::move(fresh));
    }
    if (found.ok() && !(*found)->is_published && role == Role::kDevice) return NotForDevices();
    if (found.ok() && !missing) missing = (*found)->outdated;
    if (!missing) return found;
    const absl::StatusOr<bool> compiled = replica_.planner.Compile(
        *missing, role == Role::kDevice ? exchange.caller.name + " " + exchange.call.host() : "");
    if (found.ok() && IsCompilersFault(compiled.status())) return found;
    KILN_RETURN_IF_ERROR(compiled.status());
    has_compiled |= *compiled;
  }
  return absl::UnavailableError("the plan keeps leaving the cache");
}

absl::StatusOr<v1::GetPlanResponse> Statements::Offer(const PlanQuery& query,
                                                      const v1::GetPlanRequest& request,
                                                      Exchange& exchange) {
  bool has_compiled = false;
  const auto find = [&] {
    return FindOrCompile(query, request.awaits_check(), exchange, has_compiled);
  };
  KILN_ASSIGN_OR_RETURN(std::shared_ptr<const SignedOffer> found, find());
  if (request.awaits_check() && found->offer.check_pending()) {
    const Gate::Pass place = awaiting_check_.Enter();
    const absl::Time end = absl::Now() + kLongestWaitForCheck;
    while (place && found->offer.check_pending() && absl::Now() < end) {
      absl::SleepFor(kLookForCheckEvery);
      KILN_ASSIGN_OR_RETURN(found, find());
    }
  }
  KILN_RETURN_IF_ERROR(CheckFeatures(found->offer, request.query()));
  if (!has_compiled) replica_.ledger.Count("hits");
  replica_.ledger.NoteOffer(found->offer, query, exchange.caller.role);
  v1::GetPlanResponse response;
  response.set_compiled(has_compiled);
  response.set_plan(found->offer.plan());
  if (found->digest != request.known_offer()) *response.mutable_offer() = found->sealed;
  // A revalidation, whose answer depends on nothing but the offer.
  if (!response.has_offer() && !has_compiled && request.name().empty() && found->is_published &&
      !found->outdated && !found->offer.check_pending()) {
    exchange.repeat = RepeatOf(found, query, request.awaits_check(), response.SerializeAsString());
  }
  return response;
}

Repeat Statements::RepeatOf(const std::shared_ptr<const SignedOffer>& offer, const PlanQuery& query,
                            bool wants_check, std::string response) {
  const auto holds = [this, key = OfferKey(query, wants_check), answered = std::weak_ptr(offer)] {
    const std::shared_ptr<const SignedOffer> hot = offers_.Peek(key);
    return hot != nullptr && hot == answered.lock();
  };
  const auto count = [this, query, offered = offer->offer](const Caller& caller) {
    replica_.ledger.Count("hits");
    replica_.ledger.NoteOffer(offered, query, caller.role);
  };
  return {std::move(response), holds, count};
}

}  // namespace kiln
