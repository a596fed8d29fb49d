#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/fetch/plan_fetcher.h"
#include "client/fetch/release_book.h"

namespace kiln {

struct RemoteOptions {
  // Its address may be empty if there is a bundle.
  ServerOptions server;
  // Its folder is the cache folder, of which the cache takes a part.
  DeviceCacheOptions cache;
  // Decides a device's place in rollouts, and names it in reports. Empty: a random one that is
  // kept.
  std::string device_id;
};

// Plans from a server. While that is down or too slow, the cache answers, or the error names the
// address. A name means what the server now says; PlanLoader is for apps, which choose when to
// follow.
class RemoteSource : public PlanSource {
 public:
  // Nothing connects until the first call.
  static absl::StatusOr<std::shared_ptr<RemoteSource>> Open(RemoteOptions options);

  absl::StatusOr<FetchedPlan> GetPlan(const PlanRequest& request) override;
  absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(const PlanRequest& request) override;
  // They tell a caller what dynamic dimensions it has to bind.
  absl::StatusOr<std::vector<DeclaredInput>> DescribeInputs(const ModelName& name);
  // Empty if the model has none, or was published to a server that knew of none.
  absl::StatusOr<std::vector<DeclaredSignature>> DescribeSignatures(const ModelName& name);

  // From the server, or in an outage, which is put in `warning`, the newest that is kept.
  absl::StatusOr<Release> ResolveOrKept(const ModelName& name, const CallOptions& call,
                                        absl::Status& warning);

  const Connection& connection() const { return connection_; }
  DeviceCache& cache() { return *cache_; }
  PlanFetcher& fetcher() { return fetcher_; }
  ReleaseBook& releases() { return releases_; }

 private:
  absl::StatusOr<v1::Member> Describe(const ModelName& name);
  RemoteSource(Connection connection, std::unique_ptr<DeviceCache> cache, std::string device_id);

  // The same request, for a model that is not a name.
  absl::StatusOr<PlanRequest> Resolved(const PlanRequest& request, absl::Status& warning);

  const Connection connection_;
  const std::unique_ptr<DeviceCache> cache_;
  PlanFetcher fetcher_;
  ReleaseBook releases_;
  // Shared by its sessions, so that work resumed after an outage does not count as abandoned.
  const std::string tuner_id_;
};

// The request for the model that the name has in that version.
absl::StatusOr<PlanRequest> RequestForMember(PlanRequest request, const ModelName& name,
                                             const v1::Version& version);

}  // namespace kiln
