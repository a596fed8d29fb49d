#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "client/net/call_options.h"
#include "client/net/server_options.h"
#include "plan_format/protocol/local_socket.h"
#include "plan_format/protocol/methods.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace kiln {

// The gRPC link to one replica. Thread-safe.
class Link {
 public:
  // Those of one call, encoded.
  struct Messages {
    size_t count = 1;
    absl::FunctionRef<std::string(size_t index)> make;
    absl::FunctionRef<absl::Status(const std::string&)> receive;
  };

  // A connection that is being made, or has been.
  struct Attempt {
    absl::Time start;
    std::shared_ptr<grpc::Channel> channel;
    // To a server of this user, until that has answered and the channel takes it over. It is cheap,
    // so each call makes its own.
    Socket local;
    bool has_failed_once = false;
  };

  Link(const ServerOptions& server, Address address)
      : server_(server), address_(std::move(address)) {}

  // Joins the attempt that is under way, if there is one.
  Attempt Begin();
  // Waits a moment. True once the attempt's channel is ready. Unavailable if it has failed twice,
  // or is older than `patience`.
  absl::StatusOr<bool> Poll(Attempt& attempt, absl::Duration patience);

  absl::Status Exchange(grpc::Channel& channel, const Method& method, const Messages& messages,
                        const CallOptions& call) const;

  // None unless the address is that of a server of this user, and there are no credentials to show.
  Socket ConnectLocally() const;

 private:
  absl::StatusOr<bool> PollLocal(Attempt& attempt) const;
  absl::StatusOr<bool> PollNetwork(Attempt& attempt);

  const ServerOptions& server_;
  const Address address_;
  std::mutex mutex_;
  // Keeps gRPC running from the first local call on, since no channel does between them.
  std::shared_ptr<void> library_;
  std::shared_ptr<grpc::Channel> channel_;
  // Of `channel_`, until it is seen to be ready or to have failed.
  std::optional<absl::Time> attempt_start_;
};

}  // namespace kiln
