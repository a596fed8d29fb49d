#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <random>
#include <vector>

#include "client/net/link.h"
#include "client/net/transport.h"

namespace kiln {

// A replica that is down or slow to answer does not keep it from the next.
class GrpcTransport final : public Transport {
 public:
  // Nothing connects until the first call.
  static absl::StatusOr<std::unique_ptr<GrpcTransport>> Open(const ServerOptions& server);
  GrpcTransport(ServerOptions server, const std::vector<Address>& addresses);

  absl::StatusOr<std::string> Send(const Message& request, std::string_view file,
                                   const CallOptions& call) override;
  absl::Status Download(const Message& request, const CallOptions& call,
                        const ByteSink& receive) override;

  // A call that is lost before anything arrives is made again, unless it is an admin's action.
  absl::Status Invoke(const Method& method, const Link::Messages& messages,
                      const CallOptions& call);

 private:
  struct Candidate {
    size_t turn = 0;
    Link::Attempt attempt;
  };

  Link& LinkOf(size_t turn) { return links_[turn % links_.size()]; }
  // The first replica to answer, from the chosen one on. Unavailable unless the call is over first.
  absl::StatusOr<Candidate> Connect(const CallOptions& call);
  absl::Status Stream(const Message& request, std::string_view file, const CallOptions& call,
                      absl::FunctionRef<absl::Status(const std::string&)> receive);

  const ServerOptions server_;
  std::deque<Link> links_;
  // A fleet spreads over the replicas.
  std::atomic<size_t> chosen_ = std::random_device()();
};

}  // namespace kiln
