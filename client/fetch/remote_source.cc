#include "client/fetch/remote_source.h"

#include <utility>

#include "client/fetch/remote_tuning.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/protocol/wire.h"

namespace kiln {

absl::StatusOr<std::shared_ptr<RemoteSource>> RemoteSource::Open(RemoteOptions options) {
  if (!options.device_id.empty())
    KILN_RETURN_IF_ERROR(CheckName("device's identity", options.device_id));
  Connection connection;
  if (!options.server.address.empty() || options.cache.bundle.empty()) {
    KILN_ASSIGN_OR_RETURN(connection, Connection::Open(options.server));
  }
  if (!options.cache.folder.empty()) options.cache.folder /= "remote";
  KILN_ASSIGN_OR_RETURN(auto cache,
                        DeviceCache::Open(std::move(options.cache), options.server.address));
  return std::shared_ptr<RemoteSource>(
      new RemoteSource(std::move(connection), std::move(cache), std::move(options.device_id)));
}

RemoteSource::RemoteSource(Connection connection, std::unique_ptr<DeviceCache> cache,
                           std::string device_id)
    : connection_(std::move(connection)),
      cache_(std::move(cache)),
      fetcher_(connection_, *cache_),
      releases_(connection_, *cache_, std::move(device_id)),
      tuner_id_(RandomHex(12)) {}

absl::StatusOr<Release> RemoteSource::ResolveOrKept(const ModelName& name, const CallOptions& call,
                                                    absl::Status& warning) {
  std::optional<Release> kept = releases_.Ready(name);
  if (!kept) kept = releases_.Active(name);
  if (const std::optional<Release> latest = releases_.Latest(name);
      latest && (!kept || IsWithdrawn(*kept, *latest)))
    kept = latest;
  absl::StatusOr<Release> release = releases_.Resolve(name, kept ? call.Impatient() : call);
  if (!kept || !IsOutage(release.status())) return release;
  if (connection_.has_server()) warning = Annotate(release.status(), "using the cached plan");
  return *std::move(kept);
}

absl::StatusOr<PlanRequest> RemoteSource::Resolved(const PlanRequest& request,
                                                   absl::Status& warning) {
  const std::optional<ModelName>& name = request.model.name();
  if (!name) return request;
  KILN_ASSIGN_OR_RETURN(const Release release, ResolveOrKept(*name, request.call, warning));
  return RequestForMember(request, *name, release.version);
}

absl::StatusOr<FetchedPlan> RemoteSource::GetPlan(const PlanRequest& request) {
  absl::Status warning;
  KILN_ASSIGN_OR_RETURN(const PlanRequest resolved, Resolved(request, warning));
  KILN_ASSIGN_OR_RETURN(FetchedPlan plan, fetcher_.FetchOrKept(resolved));
  plan.warning.Update(warning);
  return plan;
}

absl::StatusOr<std::unique_ptr<TuningSession>> RemoteSource::StartTuning(
    const PlanRequest& request) {
  absl::Status outage;
  KILN_ASSIGN_OR_RETURN(const PlanRequest resolved, Resolved(request, outage));
  return NewRemoteTuning(connection_, resolved, tuner_id_ + RequestKey(resolved.query()).Hex(),
                         cache_->files());
}

absl::StatusOr<v1::Member> RemoteSource::Describe(const ModelName& name) {
  absl::Status outage;
  KILN_ASSIGN_OR_RETURN(const Release release, ResolveOrKept(name, {}, outage));
  return FindMember(release.version, name);
}

absl::StatusOr<std::vector<DeclaredInput>> RemoteSource::DescribeInputs(const ModelName& name) {
  KILN_ASSIGN_OR_RETURN(const v1::Member member, Describe(name));
  return ListFromWire<DeclaredInput>(member.inputs());
}

absl::StatusOr<std::vector<DeclaredSignature>> RemoteSource::DescribeSignatures(
    const ModelName& name) {
  KILN_ASSIGN_OR_RETURN(const v1::Member member, Describe(name));
  return ListFromWire<DeclaredSignature>(member.signatures());
}

absl::StatusOr<PlanRequest> RequestForMember(PlanRequest request, const ModelName& name,
                                             const v1::Version& version) {
  KILN_ASSIGN_OR_RETURN(const v1::Member member, FindMember(version, name));
  KILN_ASSIGN_OR_RETURN(const Digest model, Digest::FromHex(member.model()));
  request.model = ModelRef::FromDigest(model);
  request.options = OptionsForMember(member, std::move(request.options));
  request.given_check = GivenCheckFor(member, request.options);
  return request;
}

}  // namespace kiln
