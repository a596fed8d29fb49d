#include "client/net/link.h"

#include <grpc/grpc.h>
#include <grpcpp/channel.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/channel_arguments.h>
#include <grpcpp/support/sync_stream.h>
#include <poll.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// gRPC cannot cancel a wait for a connection.
constexpr int kPollMs = 20;
// After a timeout calls fail at once for a while, so that a series of them waits only once.
constexpr absl::Duration kRestAfterTimeout = absl::Seconds(4);
constexpr int kLargestMessage = 256 << 20;
// Error messages travel as metadata, and a list of unsupported operators is long.
constexpr int kLargestMetadata = 1 << 20;
// A compile may take any time, so calls have no deadline unless the caller gives one: unanswered
// pings end them.
constexpr int kPingIntervalMs = 5000;
constexpr int kPingTimeoutMs = 20000;

grpc::ChannelArguments NewArguments() {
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
  return arguments;
}

std::shared_ptr<grpc::Channel> NewChannel(const ServerOptions& server, const Address& address) {
  const auto credentials =
      server.UsesTls(address)
          ? grpc::SslCredentials({server.authority, server.private_key, server.certificate})
          : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel("dns:///" + address.ToString(), credentials, NewArguments());
}

absl::Status Translate(const grpc::Status& status, const Address& address) {
  const grpc::StatusCode code = status.error_code();
  if (code == grpc::StatusCode::UNAVAILABLE || code == grpc::StatusCode::CANCELLED) {
    return absl::UnavailableError(absl::StrCat("the server at ", address.ToString(),
                                               " is unavailable: ", status.error_message()));
  }
  if (code == grpc::StatusCode::UNIMPLEMENTED && status.error_message().empty()) {
    return absl::UnimplementedError(address.ToString() + " is no kiln-server, or too old for this");
  }
  return {static_cast<absl::StatusCode>(code), status.error_message()};
}

}  // namespace

Socket Link::ConnectLocally() const {
  return server_.token.empty() && server_.certificate.empty() ? ConnectToOwnServer(address_)
                                                              : Socket();
}

Link::Attempt Link::Begin() {
  const absl::Time now = absl::Now();
  const std::lock_guard lock(mutex_);
  if (Socket local = ConnectLocally()) {
    if (!library_) {
      grpc_init();
      library_.reset(this, [](Link*) { grpc_shutdown(); });
    }
    return {now, nullptr, std::move(local)};
  }
  const grpc_connectivity_state state =
      channel_ ? channel_->GetState(false) : GRPC_CHANNEL_SHUTDOWN;
  if (state == GRPC_CHANNEL_READY) return {now, channel_};
  if (attempt_start_) {
    const absl::Duration overdue = now - *attempt_start_ - server_.connect_timeout;
    const bool is_resting = overdue >= absl::ZeroDuration() && overdue < kRestAfterTimeout;
    const bool is_under_way =
        overdue < absl::ZeroDuration() && state != GRPC_CHANNEL_TRANSIENT_FAILURE;
    if (is_resting || is_under_way) return {*attempt_start_, channel_};
  }
  attempt_start_ = now;
  channel_ = NewChannel(server_, address_);
  return {now, channel_};
}

absl::StatusOr<bool> Link::Poll(Attempt& attempt, absl::Duration patience) {
  absl::StatusOr<bool> is_ready = attempt.local ? PollLocal(attempt) : PollNetwork(attempt);
  patience = std::min(patience, server_.connect_timeout);
  if (is_ready.value_or(false) || absl::Now() - attempt.start < patience) return is_ready;
  return absl::UnavailableError(absl::StrCat("no answer from a server at ", address_.ToString(),
                                             " within ", absl::FormatDuration(patience)));
}

// A server speaks first, with HTTP/2's settings.
absl::StatusOr<bool> Link::PollLocal(Attempt& attempt) const {
  pollfd watched = {attempt.local.descriptor(), POLLIN};
  if (poll(&watched, 1, kPollMs) <= 0) return false;
  if (watched.revents != POLLIN)
    return absl::UnavailableError("the server at " + address_.ToString() + " has stopped");
  attempt.channel = grpc::CreateCustomInsecureChannelFromFd(
      address_.ToString(), attempt.local.Release(), NewArguments());
  return true;
}

absl::StatusOr<bool> Link::PollNetwork(Attempt& attempt) {
  const auto is_settled = [](grpc_connectivity_state state) {
    return state != GRPC_CHANNEL_IDLE && state != GRPC_CHANNEL_CONNECTING;
  };
  grpc_connectivity_state state = attempt.channel->GetState(/*try_to_connect=*/true);
  if (!is_settled(state)) {
    attempt.channel->WaitForStateChange(
        state, absl::ToChronoTime(absl::Now() + absl::Milliseconds(kPollMs)));
    state = attempt.channel->GetState(false);
  }
  if (!is_settled(state)) return false;
  const bool is_in_time = absl::Now() - attempt.start < server_.connect_timeout;
  const bool is_ready = state == GRPC_CHANNEL_READY;
  const std::lock_guard lock(mutex_);
  // One failure proves nothing. gRPC 1.51 reads errno well after connect(), so on a busy machine it
  // can give up a good connection: github.com/grpc/grpc/pull/35064.
  if (!is_ready && is_in_time && !std::exchange(attempt.has_failed_once, true)) {
    if (attempt.channel == channel_) channel_ = NewChannel(server_, address_);
    attempt.channel = channel_;
    return false;
  }
  if (attempt.channel == channel_ && (is_ready || is_in_time)) attempt_start_.reset();
  if (is_ready) return true;
  return absl::UnavailableError(absl::StrCat(
      "cannot connect to a server at ", address_.ToString(),
      server_.UsesTls(address_)
          ? " with TLS: it is down, does not use TLS, or a certificate was not accepted"
          : ": it is down, or uses TLS"));
}

absl::Status Link::Exchange(grpc::Channel& channel, const Method& method, const Messages& messages,
                            const CallOptions& call) const {
  grpc::ClientContext context;
  if (call.deadline != absl::InfiniteFuture())
    context.set_deadline(absl::ToChronoTime(call.deadline));
  if (!server_.token.empty()) context.AddMetadata("authorization", "Bearer " + server_.token);
  const std::stop_callback on_stop(call.stop, [&] { context.TryCancel(); });
  // On the wire every shape of call is a stream both ways.
  using grpc::ByteBuffer;
  const std::unique_ptr<grpc::ClientReaderWriter<ByteBuffer, ByteBuffer>> stream(
      grpc::internal::ClientReaderWriterFactory<ByteBuffer, ByteBuffer>::Create(
          &channel, {PathOf(method).c_str(), grpc::internal::RpcMethod::BIDI_STREAMING}, &context));
  for (size_t i = 0; i < messages.count; ++i) {
    const grpc::Slice slice(messages.make(i));
    grpc::WriteOptions options;
    if (i + 1 == messages.count) options.set_last_message();
    if (!stream->Write(ByteBuffer(&slice, 1), options)) break;
  }
  for (ByteBuffer buffer; stream->Read(&buffer);) {
    grpc::Slice slice;
    buffer.DumpToSingleSlice(&slice);
    KILN_RETURN_IF_ERROR(messages.receive({slice.begin(), slice.end()}));
    KILN_RETURN_IF_ERROR(call.Check());
  }
  const grpc::Status status = stream->Finish();
  if (status.ok()) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(call.Check());
  absl::Status error = Translate(status, address_);
  if (const auto wait = context.GetServerTrailingMetadata().find(kRetryAfterKey);
      wait != context.GetServerTrailingMetadata().end()) {
    error.SetPayload(kRetryAfterKey,
                     absl::Cord(std::string(wait->second.begin(), wait->second.end())));
  }
  return error;
}

}  // namespace kiln
