#include "client/fetch/remote_tuning.h"

#include <mutex>
#include <optional>

#include "absl/time/clock.h"
#include "client/fetch/plan_fetcher.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/periodic.h"

namespace kiln {
namespace {

constexpr absl::Duration kLongestClaim = absl::Minutes(20);
constexpr absl::Duration kHeartbeat = absl::Milliseconds(100);

class RemoteTuning : public TuningSession {
 public:
  RemoteTuning(Connection connection, PlanRequest request, std::string holder,
               const FileCache& cache)
      : connection_(std::move(connection)),
        request_(std::move(request)),
        query_(ToWire(request_.query())),
        holder_(std::move(holder)),
        cache_(cache) {}

  ~RemoteTuning() override {
    const std::lock_guard lock(mutex_);
    // Otherwise the lease runs out.
    if (!work_.empty()) SendClaim("").IgnoreError();
    work_.clear();
  }

  absl::StatusOr<std::vector<TuningTask>> Propose(uint32_t max_configs) override {
    v1::ProposeRequest request;
    request.set_max_configs(max_configs);
    KILN_ASSIGN_OR_RETURN(const auto response, Ask<v1::ProposeResponse>(request));
    return ListFromWire<TuningTask>(response.proposals());
  }

  absl::StatusOr<Grant> Claim(const std::string& work) override {
    const std::lock_guard lock(mutex_);
    KILN_ASSIGN_OR_RETURN(const Grant grant, SendClaim(work));
    work_ = grant.is_granted ? work : "";
    claimed_ = absl::Now();
    return grant;
  }

  absl::StatusOr<SharedBytes> GetTrial(const std::string& key,
                                       std::span<const std::string> configs) override {
    v1::GetTrialRequest request;
    request.set_key(key);
    request.mutable_configs()->Add(configs.begin(), configs.end());
    return AskForFile(request);
  }

  absl::StatusOr<std::string> Report(const std::string& key,
                                     std::span<const Measurement> measurements) override {
    v1::ReportRequest request;
    request.set_key(key);
    ListToWire(measurements, request.mutable_measurements());
    KILN_ASSIGN_OR_RETURN(const auto response, Ask<v1::ReportResponse>(request));
    return response.winner();
  }

  absl::StatusOr<std::optional<SharedBytes>> GetCandidate() override {
    KILN_ASSIGN_OR_RETURN(SharedBytes file, AskForFile(v1::GetCandidateRequest()));
    if (file.size() == 0) return std::nullopt;
    return file;
  }

  absl::StatusOr<std::string> GetCandidateCheck() override {
    KILN_ASSIGN_OR_RETURN(const SharedBytes file, AskForFile(v1::GetCandidateCheckRequest()));
    return std::string(file.view());
  }

  absl::StatusOr<bool> Confirm(const PlanComparison& comparison) override {
    KILN_ASSIGN_OR_RETURN(const auto response, Ask<v1::ConfirmResponse>(ToWire(comparison)));
    return response.promoted();
  }

 private:
  template <typename Response>
  absl::StatusOr<Response> Ask(auto request) {
    *request.mutable_query() = query_;
    return WithModel(connection_, request_,
                     [&] { return connection_.Ask<Response>(request, request_.call); });
  }

  absl::StatusOr<SharedBytes> AskForFile(auto request) {
    *request.mutable_query() = query_;
    return WithModel(connection_, request_, [&] {
      return cache_.Collect(
          [&](const ByteSink& sink) { return connection_.Download(request, request_.call, sink); });
    });
  }

  absl::StatusOr<Grant> SendClaim(const std::string& work) {
    v1::ClaimRequest request;
    request.set_holder(holder_);
    request.set_work(work);
    KILN_ASSIGN_OR_RETURN(const auto response, Ask<v1::ClaimResponse>(request));
    renew_at_ = absl::Now() + absl::Milliseconds(response.lease_ms()) / 3;
    return Grant{response.granted(), response.abandoned()};
  }

  void Renew() {
    const std::lock_guard lock(mutex_);
    if (work_.empty() || absl::Now() < renew_at_ || absl::Now() > claimed_ + kLongestClaim) return;
    renew_at_ = absl::Now() + absl::Seconds(1);
    SendClaim(work_).IgnoreError();
  }

  const Connection connection_;
  const PlanRequest request_;
  const v1::PlanQuery query_;
  const std::string holder_;
  const FileCache& cache_;
  std::mutex mutex_;
  std::string work_;
  absl::Time claimed_;
  absl::Time renew_at_;
  Periodic heartbeat_{kHeartbeat, [this] { Renew(); }};
};

}  // namespace

std::unique_ptr<TuningSession> NewRemoteTuning(const Connection& connection,
                                               const PlanRequest& request,
                                               const std::string& holder, const FileCache& cache) {
  return std::make_unique<RemoteTuning>(connection, request, holder, cache);
}

}  // namespace kiln
