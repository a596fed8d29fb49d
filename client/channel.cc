#include "client/channel.h"

#include <grpcpp/channel.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr int kLargestMessage = 256 << 20;
// Error messages travel as metadata, and a list of unsupported operators is long.
constexpr int kLargestMetadata = 1 << 20;
// A compile may take any time, so calls have no deadline unless the caller gives one: unanswered
// pings end them.
constexpr int kPingIntervalMs = 5000;
constexpr int kPingTimeoutMs = 20000;

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  // A shared pool would hand the new channel the old one's wait before reconnecting.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kLargestMessage);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, kLargestMetadata);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel("dns:///" + address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

// The state in which the first attempt to connect ends, or is at the deadline.
absl::StatusOr<grpc_connectivity_state> AwaitConnection(grpc::Channel& channel, absl::Time deadline,
                                                        const CallOptions& call) {
  // gRPC cannot cancel this wait.
  constexpr absl::Duration kSlice = absl::Milliseconds(20);
  for (;;) {
    const grpc_connectivity_state state = channel.GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY || state == GRPC_CHANNEL_TRANSIENT_FAILURE ||
        absl::Now() >= deadline)
      return state;
    channel.WaitForStateChange(state, absl::ToChronoTime(std::min(deadline, absl::Now() + kSlice)));
    KILN_RETURN_IF_ERROR(call.Check());
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::Channel>> ServerChannel::Connect(const CallOptions& call) {
  KILN_RETURN_IF_ERROR(call.Check());
  std::unique_lock lock(mutex_);
  if (channel_ && channel_->GetState(false) == GRPC_CHANNEL_READY) return channel_;
  if (absl::Now() < next_attempt_) return NoAnswer();
  lock.unlock();
  std::shared_ptr<grpc::Channel> channel = NewChannel(server_.address);
  KILN_ASSIGN_OR_RETURN(const grpc_connectivity_state state,
                        AwaitConnection(*channel, absl::Now() + server_.connect_timeout, call));
  lock.lock();
  if (state == GRPC_CHANNEL_READY) return channel_ = std::move(channel);
  if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    return absl::UnavailableError("cannot connect to a server at " + server_.address);
  }
  next_attempt_ = absl::Now() + 2 * server_.connect_timeout;
  return NoAnswer();
}

absl::Status ServerChannel::NoAnswer() const {
  return absl::UnavailableError(absl::StrCat("no answer from a server at ", server_.address,
                                             " within ",
                                             absl::FormatDuration(server_.connect_timeout)));
}

absl::Status ServerChannel::Translate(const grpc::Status& status, const CallOptions& call) const {
  if (!status.ok()) KILN_RETURN_IF_ERROR(call.Check());
  const grpc::StatusCode code = status.error_code();
  if (code == grpc::StatusCode::UNAVAILABLE || code == grpc::StatusCode::CANCELLED) {
    return absl::UnavailableError(
        absl::StrCat("lost the server at ", server_.address, ": ", status.error_message()));
  }
  if (code == grpc::StatusCode::UNIMPLEMENTED && status.error_message().empty()) {
    return absl::UnimplementedError(server_.address + " is no kiln-server, or too old for this");
  }
  return {static_cast<absl::StatusCode>(code), status.error_message()};
}

}  // namespace kiln
