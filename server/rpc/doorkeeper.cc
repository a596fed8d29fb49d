#include "server/rpc/doorkeeper.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "plan_format/service/address.h"
#include "plan_format/service/overload.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr double kDefaultRate = 1000;
constexpr absl::Duration kBurst = absl::Seconds(2);
constexpr uint64_t kTableBytes = 16 << 20;

absl::StatusOr<Caller> CallerOfCertificate(const std::string& name) {
  const absl::StatusOr<Role> role = ParseName(name.substr(0, name.find(':')), Role::kAdmin);
  if (role.ok() && name.find(':') != std::string::npos) return Caller{name, *role};
  return absl::UnauthenticatedError(
      "a client certificate's common name is device:NAME, tuner:NAME or admin:NAME");
}

}  // namespace

Role RoleFor(const Method& method) {
  const std::string& service = method.service()->name();
  if (service == "Plans") return Role::kDevice;
  return service == "Tuning" ? Role::kTuner : Role::kAdmin;
}

Doorkeeper::Doorkeeper(const RpcOptions& options, Database& database)
    : options_(options), database_(database), tokens_(database, kTableBytes), due_(kTableBytes) {}

absl::StatusOr<Caller> Doorkeeper::Admit(const Method& method, const Call& call) {
  KILN_RETURN_IF_ERROR(LimitRate(call.host()));
  KILN_ASSIGN_OR_RETURN(Caller caller, Identify(call));
  if (caller.role >= RoleFor(method)) return caller;
  return absl::PermissionDeniedError(absl::StrCat(method.name(), " needs the role ",
                                                  Name(RoleFor(method)), ", and ", caller.name,
                                                  " has the role ", Name(caller.role)));
}

absl::Status Doorkeeper::LimitRate(const std::string& host) {
  if (!options_.rate && Address{host}.IsLoopback()) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  const absl::Time now = absl::Now();
  const absl::Time due = std::max(due_.Find(host).value_or(now), now);
  if (due - now > kBurst)
    return OverloadError("too many calls from " + host, due - now - kBurst / 2);
  due_.Put(host, due + absl::Seconds(1) / options_.rate.value_or(kDefaultRate));
  return absl::OkStatus();
}

absl::StatusOr<Caller> Doorkeeper::Identify(const Call& call) {
  const std::string token = call.token();
  if (token.empty()) {
    if (const std::string name = call.certificate_name(); !name.empty())
      return CallerOfCertificate(name);
    if (!options_.RequiresCredentials()) return Caller{"anyone at " + call.host(), Role::kAdmin};
    return absl::UnauthenticatedError("the server needs a token or a client certificate");
  }
  // Digests are compared, so the time taken says nothing of the secret.
  const Digest digest = Digest::Of(token);
  if (digest == Digest::Of(options_.admin_token))
    return Caller{"the server's admin token", Role::kAdmin};
  const auto find = [&](Sql& sql) -> absl::StatusOr<Caller> {
    if (std::optional<Caller> caller = FindToken(sql, digest)) return *std::move(caller);
    return absl::UnauthenticatedError("the token is unknown or revoked");
  };
  KILN_ASSIGN_OR_RETURN(const auto caller,
                        tokens_.Get(digest.Hex(), [&] { return database_.Read(find); }));
  return *caller;
}

}  // namespace kiln
