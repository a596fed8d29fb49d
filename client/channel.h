#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/call_options.h"
#include "client/server_options.h"

namespace grpc {
class Channel;
class Status;
}  // namespace grpc

namespace kiln {

// The link to a server, which finds out quickly that the server is down, and that it is back.
// Thread-safe.
class ServerChannel {
 public:
  explicit ServerChannel(ServerOptions server) : server_(std::move(server)) {}

  // A connected channel. Unavailable unless the call is over first.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(const CallOptions& call);

  // The outcome of a call. A broken connection is Unavailable, and names the server.
  absl::Status Translate(const grpc::Status& status, const CallOptions& call) const;

 private:
  absl::Status NoAnswer() const;

  const ServerOptions server_;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;
  // After a timeout calls fail at once for a while, so that a series of them waits only once.
  absl::Time next_attempt_ = absl::InfinitePast();
};

}  // namespace kiln
