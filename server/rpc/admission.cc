#include "server/rpc/admission.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "plan_format/protocol/address.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/certificates.h"

namespace kiln {
namespace {

constexpr double kDefaultRate = 1000;
constexpr absl::Duration kBurst = absl::Seconds(2);
constexpr uint64_t kTableBytes = 16 << 20;

}  // namespace

Role RoleFor(const Method& method) {
  const std::string& service = method.service()->name();
  if (service == "Plans") return Role::kDevice;
  return service == "Tuning" ? Role::kTuner : Role::kAdmin;
}

Admission::Admission(const RpcOptions& options, Database& database)
    : options_(options),
      database_(database),
      tokens_(database, kTableBytes),
      certificates_(database, kTableBytes),
      due_(kTableBytes) {}

std::optional<Caller> Admission::Recall(const Call& call) {
  if (const std::string token = call.token(); !token.empty()) {
    const auto hot = tokens_.Peek(Digest::Of(token).Hex());
    return hot ? std::optional(*hot) : std::nullopt;
  }
  if (!call.certificate().empty()) return std::nullopt;
  const absl::StatusOr<Caller> anonymous = Identify(call);
  return anonymous.ok() ? std::optional(*anonymous) : std::nullopt;
}

absl::StatusOr<Caller> Admission::Admit(const Method& method, const Call& call,
                                        std::optional<Caller> recalled) {
  KILN_RETURN_IF_ERROR(LimitRate(call.host()));
  KILN_ASSIGN_OR_RETURN(Caller caller, recalled ? *std::move(recalled) : Identify(call));
  // As an outage, so that a device runs the plan that it has and asks again.
  if (caller.is_suspended) {
    return absl::UnavailableError(
        caller.name + " is suspended since the server was restored; an admin can resume it");
  }
  if (call.is_device_only()) caller.role = Role::kDevice;
  if (caller.role >= RoleFor(method)) return caller;
  return absl::PermissionDeniedError(absl::StrCat(method.name(), " needs the role ",
                                                  Name(RoleFor(method)), ", and ", caller.name,
                                                  " has the role ", Name(caller.role)));
}

absl::Status Admission::LimitRate(const std::string& host) {
  if (!options_.rate && Address{host}.IsLoopback()) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  const absl::Time now = absl::Now();
  const absl::Time due = std::max(due_.Find(host).value_or(now), now);
  if (due - now > kBurst)
    return OverloadError("too many calls from " + host, due - now - kBurst / 2);
  due_.Put(host, due + absl::Seconds(1) / options_.rate.value_or(kDefaultRate));
  return absl::OkStatus();
}

absl::StatusOr<Caller> Admission::Identify(const Call& call) {
  if (const std::string token = call.token(); !token.empty()) return IdentifyToken(token);
  if (const std::string pem = call.certificate(); !pem.empty()) return IdentifyCertificate(pem);
  if (options_.RequiresCredentials())
    return absl::UnauthenticatedError("the server needs a token or a client certificate");
  if (call.is_own_user()) return Caller{"the server's own user", Role::kAdmin};
  if (options_.insecure) return Caller{"anyone at " + call.host(), Role::kAdmin};
  return absl::UnauthenticatedError(
      "the server needs a token, except from its own user on its own machine, who can make one "
      "with `kiln-admin tokens create`");
}

absl::StatusOr<Caller> Admission::IdentifyCertificate(const std::string& pem) {
  KILN_ASSIGN_OR_RETURN(const auto caller, certificates_.Get(Digest::Of(pem).Hex(), [&] {
    return database_.Read([&](Sql& sql) { return FindCertificate(sql, pem); });
  }));
  return *caller;
}

absl::StatusOr<Caller> Admission::IdentifyToken(const std::string& token) {
  // Digests are compared, so the time taken says nothing of the secret.
  const Digest digest = Digest::Of(token);
  const auto find = [&](Sql& sql) -> absl::StatusOr<Caller> {
    if (std::optional<Caller> caller = FindToken(sql, digest)) return *std::move(caller);
    return absl::UnauthenticatedError("the token is unknown or revoked");
  };
  const auto load = [&]() -> absl::StatusOr<Caller> {
    if (digest == admin_token_) return Caller{"the server's admin token", Role::kAdmin};
    return database_.Read(find);
  };
  KILN_ASSIGN_OR_RETURN(const auto caller, tokens_.Get(digest.Hex(), load));
  return *caller;
}

}  // namespace kiln
