#include "client/net/transport.h"

#include <grpcpp/channel.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/channel_arguments.h>
#include <grpcpp/support/sync_stream.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "plan_format/service/address.h"
#include "plan_format/service/overload.h"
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

bool UsesTls(const ServerOptions& server, const Address& address) {
  return server.tls || !server.authority.empty() || !server.certificate.empty() ||
         (!address.IsLoopback() && !server.insecure);
}

std::shared_ptr<grpc::Channel> NewChannel(const ServerOptions& server, const Address& address) {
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
  const auto credentials =
      UsesTls(server, address)
          ? grpc::SslCredentials({server.authority, server.private_key, server.certificate})
          : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel("dns:///" + address.ToString(), credentials, arguments);
}

// The state in which the first attempt to connect ends, or is at the deadline.
absl::StatusOr<grpc_connectivity_state> AwaitConnection(grpc::Channel& channel, absl::Time deadline,
                                                        const CallOptions& call) {
  // gRPC cannot cancel this wait.
  constexpr absl::Duration kSlice = absl::Milliseconds(20);
  for (;;) {
    const grpc_connectivity_state state = channel.GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY || state == GRPC_CHANNEL_TRANSIENT_FAILURE ||
        state == GRPC_CHANNEL_SHUTDOWN || absl::Now() >= deadline)
      return state;
    channel.WaitForStateChange(state, absl::ToChronoTime(std::min(deadline, absl::Now() + kSlice)));
    KILN_RETURN_IF_ERROR(call.Check());
  }
}

// The link to one replica.
class Link {
 public:
  Link(const ServerOptions& server, Address address)
      : server_(server), address_(std::move(address)) {}

  // Unavailable unless the call is over first.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(const CallOptions& call) {
    KILN_RETURN_IF_ERROR(call.Check());
    std::unique_lock lock(mutex_);
    if (channel_ && channel_->GetState(false) == GRPC_CHANNEL_READY) return channel_;
    if (absl::Now() < next_attempt_) return NoAnswer();
    lock.unlock();
    std::shared_ptr<grpc::Channel> channel = NewChannel(server_, address_);
    KILN_ASSIGN_OR_RETURN(const grpc_connectivity_state state,
                          AwaitConnection(*channel, absl::Now() + server_.connect_timeout, call));
    lock.lock();
    if (state == GRPC_CHANNEL_READY) return channel_ = std::move(channel);
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE || state == GRPC_CHANNEL_SHUTDOWN) {
      return absl::UnavailableError(absl::StrCat(
          "cannot connect to a server at ", address_.ToString(),
          UsesTls(server_, address_)
              ? " with TLS: it is down, does not use TLS, or a certificate was not accepted"
              : ": it is down, or uses TLS"));
    }
    next_attempt_ = absl::Now() + 2 * server_.connect_timeout;
    return NoAnswer();
  }

  absl::Status Exchange(grpc::Channel& channel, const Method& method,
                        const Transport::Messages& messages, const CallOptions& call) const {
    grpc::ClientContext context;
    if (call.deadline != absl::InfiniteFuture())
      context.set_deadline(absl::ToChronoTime(call.deadline));
    if (!server_.token.empty()) context.AddMetadata("authorization", "Bearer " + server_.token);
    const std::stop_callback on_stop(call.stop, [&] { context.TryCancel(); });
    // On the wire every shape of call is a stream both ways.
    using grpc::ByteBuffer;
    const std::unique_ptr<grpc::ClientReaderWriter<ByteBuffer, ByteBuffer>> stream(
        grpc::internal::ClientReaderWriterFactory<ByteBuffer, ByteBuffer>::Create(
            &channel, {PathOf(method).c_str(), grpc::internal::RpcMethod::BIDI_STREAMING},
            &context));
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
    absl::Status error = Translate(status);
    if (const auto wait = context.GetServerTrailingMetadata().find(kRetryAfterKey);
        wait != context.GetServerTrailingMetadata().end()) {
      error.SetPayload(kRetryAfterKey,
                       absl::Cord(std::string(wait->second.begin(), wait->second.end())));
    }
    return error;
  }

 private:
  absl::Status NoAnswer() const {
    return absl::UnavailableError(absl::StrCat("no answer from a server at ", address_.ToString(),
                                               " within ",
                                               absl::FormatDuration(server_.connect_timeout)));
  }

  absl::Status Translate(const grpc::Status& status) const {
    const grpc::StatusCode code = status.error_code();
    if (code == grpc::StatusCode::UNAVAILABLE || code == grpc::StatusCode::CANCELLED) {
      return absl::UnavailableError(absl::StrCat("the server at ", address_.ToString(),
                                                 " is unavailable: ", status.error_message()));
    }
    if (code == grpc::StatusCode::UNIMPLEMENTED && status.error_message().empty()) {
      return absl::UnimplementedError(address_.ToString() +
                                      " is no kiln-server, or too old for this");
    }
    return {static_cast<absl::StatusCode>(code), status.error_message()};
  }

  const ServerOptions& server_;
  const Address address_;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;
  // After a timeout calls fail at once for a while, so that a series of them waits only once.
  absl::Time next_attempt_ = absl::InfinitePast();
};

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
  absl::Status InvokeOnAny(const Method& method, const Messages& messages,
                           const CallOptions& call) {
    bool has_answer = false;
    const auto receive = [&](const std::string& message) {
      has_answer = true;
      return messages.receive(message);
    };
    // A lost call gets one try more, since one address may stand for many replicas.
    bool was_lost = false;
    absl::Status status;
    for (size_t tries = 0; tries < links_.size() + (was_lost ? 1 : 0); ++tries) {
      size_t chosen = chosen_;
      Link& link = links_[chosen % links_.size()];
      const auto channel = link.Connect(call);
      status = channel.ok() ? link.Exchange(**channel, method,
                                            {messages.count, messages.make, receive}, call)
                            : channel.status();
      if (!absl::IsUnavailable(status)) break;
      chosen_.compare_exchange_strong(chosen, chosen + 1);
      if (has_answer || (channel.ok() && IsAdminAction(method))) break;
      was_lost |= channel.ok();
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
