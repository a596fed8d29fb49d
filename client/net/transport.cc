#include "client/net/transport.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <list>
#include <random>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/net/link.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// How long a replica that has not answered is the only one to be tried.
constexpr absl::Duration kHeadStart = absl::Seconds(1);

class GrpcTransport : public Transport {
 public:
  GrpcTransport(ServerOptions server, const std::vector<Address>& addresses)
      : server_(std::move(server)) {
    for (const Address& address : addresses) links_.emplace_back(server_, address);
  }

  absl::Status Invoke(const Method& method, const Messages& messages,
                      const CallOptions& call) override {
    for (const absl::Time start = absl::Now();;) {
      absl::Status status = InvokeOnAny(method, messages, call);
      const std::optional<absl::Duration> wait = RetryAfterOf(status);
      if (!wait || absl::Now() + *wait > std::min(start + call.overload_patience, call.deadline))
        return status;
      KILN_RETURN_IF_ERROR(call.Wait(*wait, *wait));
    }
  }

 private:
  struct Candidate {
    size_t turn = 0;
    Link::Attempt attempt;
  };

  Link& LinkOf(size_t turn) { return links_[turn % links_.size()]; }

  // The first replica to answer, from the chosen one on. Unavailable unless the call is over first.
  absl::StatusOr<Candidate> Connect(const CallOptions& call) {
    const size_t first = chosen_;
    std::list<Candidate> waiting;
    absl::Time next_start;
    absl::Status failure;
    for (size_t begun = 0; begun < links_.size() || !waiting.empty();) {
      KILN_RETURN_IF_ERROR(call.Check());
      if (begun < links_.size() && (waiting.empty() || absl::Now() >= next_start)) {
        waiting.push_back({first + begun, LinkOf(first + begun).Begin()});
        next_start = waiting.back().attempt.start + kHeadStart;
        ++begun;
      }
      for (auto each = waiting.begin(); each != waiting.end();) {
        const absl::StatusOr<bool> is_ready =
            LinkOf(each->turn).Poll(each->attempt, call.connect_patience);
        if (is_ready.value_or(false)) {
          size_t expected = first;
          chosen_.compare_exchange_strong(expected, each->turn);
          return std::move(*each);
        }
        if (!is_ready.ok()) failure = is_ready.status();
        each = is_ready.ok() ? std::next(each) : waiting.erase(each);
      }
    }
    return failure;
  }

  absl::Status InvokeOnAny(const Method& method, const Messages& messages,
                           const CallOptions& call) {
    bool has_answer = false;
    const auto receive = [&](const std::string& message) {
      has_answer = true;
      return messages.receive(message);
    };
    absl::Status status;
    // One try more than there are addresses, since one may stand for many replicas.
    for (size_t tries = 0; tries <= links_.size(); ++tries) {
      KILN_ASSIGN_OR_RETURN(Candidate connected, Connect(call));
      Link& link = LinkOf(connected.turn);
      status = link.Exchange(*connected.attempt.channel, method,
                             {messages.count, messages.make, receive}, call);
      // A server of this user has started between the look for its local socket and the call.
      if (absl::IsUnauthenticated(status) && link.ConnectLocally()) continue;
      if (!absl::IsUnavailable(status)) break;
      chosen_.compare_exchange_strong(connected.turn, connected.turn + 1);
      if (has_answer || IsAdminAction(method)) break;
    }
    return status;
  }

  const ServerOptions server_;
  std::deque<Link> links_;
  // A fleet spreads over the replicas.
  std::atomic<size_t> chosen_ = std::random_device()();
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> Transport::Open(const ServerOptions& server) {
  if (server.certificate.empty() != server.private_key.empty()) {
    return absl::InvalidArgumentError("a client's certificate and its private key go together");
  }
  std::vector<Address> addresses;
  for (const absl::string_view text : absl::StrSplit(server.address, ',')) {
    KILN_ASSIGN_OR_RETURN(addresses.emplace_back(), Address::Parse(std::string(text)));
  }
  return std::make_unique<GrpcTransport>(server, addresses);
}

}  // namespace kiln
