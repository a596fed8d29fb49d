#include "server/rpc/grpc_server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/support/periodic.h"
#include "plan_format/support/status_macros.h"
#include "server/rpc/local_listener.h"
#include "server/support/log.h"

namespace kiln {
namespace {

using grpc::ByteBuffer;
using Context = grpc::ServerContext;
using Stream = grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>;

// gRPC's clients take 8 KiB of metadata unless told otherwise; Kiln's take more.
constexpr size_t kLongestErrorMessage = 1 << 16;
// Clients ping during a long call to tell a slow compile from a dead server.
constexpr int kShortestPingIntervalMs = 1000;
constexpr int kIdleConnectionMs = 120'000;
constexpr int kCallsPerConnection = 256;
// With gRPC's default of two, a burst of calls starts and ends a thread for each.
constexpr int kIdleThreads = 16;

// Cancels a stream whose next piece takes too long.
class Watchdog {
 public:
  explicit Watchdog(absl::Duration stall)
      : stall_(stall), patrol_(stall / 8, [this] { Patrol(); }) {}

  bool Watch(Context& context, const auto& transfer) {
    std::unique_lock lock(mutex_);
    started_[&context] = absl::Now();
    lock.unlock();
    const bool has_passed = transfer();
    lock.lock();
    started_.erase(&context);
    return has_passed;
  }

 private:
  void Patrol() {
    const std::lock_guard lock(mutex_);
    for (const auto& [context, start] : started_) {
      if (absl::Now() - start > stall_) context->TryCancel();
    }
  }

  const absl::Duration stall_;
  std::mutex mutex_;
  std::map<Context*, absl::Time> started_;
  Periodic patrol_;
};

std::string ToString(const ByteBuffer& buffer) {
  grpc::Slice slice;
  buffer.DumpToSingleSlice(&slice);
  return {slice.begin(), slice.end()};
}

ByteBuffer ToBuffer(const std::string& head, const SharedBytes& owner, std::string_view part) {
  std::array<grpc::Slice, 2> slices = {grpc::Slice(head)};
  if (part.empty()) return {slices.data(), 1};
  slices[1] = grpc::Slice(
      const_cast<char*>(part.data()), part.size(),
      [](void* held) { delete static_cast<SharedBytes*>(held); }, new SharedBytes(owner));
  return {slices.data(), slices.size()};
}

class GrpcCall : public Call {
 public:
  explicit GrpcCall(Context& context) : context_(context) {}

  // gRPC writes "ipv4:1.2.3.4:5" or "ipv6:%5B::1%5D:5".
  std::string host() const override {
    if (is_own_user()) return "localhost";
    const std::string peer = context_.peer();
    const size_t start = peer.find(':') + 1;
    return absl::StrReplaceAll(peer.substr(start, peer.rfind(':') - start),
                               {{"%5B", "["}, {"%5D", "]"}});
  }

  std::string token() const override {
    const auto found = context_.client_metadata().find("authorization");
    if (found == context_.client_metadata().end()) return "";
    return std::string(absl::StripPrefix({found->second.data(), found->second.size()}, "Bearer "));
  }

  std::string certificate() const override {
    const auto identity = context_.auth_context();
    const auto shown = identity->FindPropertyValues("x509_pem_cert");
    return shown.empty() ? "" : std::string(shown[0].begin(), shown[0].end());
  }

  // gRPC names a connection so if it was given its descriptor, which only LocalListener does.
  bool is_own_user() const override { return context_.peer().starts_with("fd:"); }

  grpc::Status Finish(const absl::Status& status) {
    if (const auto wait = RetryAfterOf(status)) {
      context_.AddTrailingMetadata(kRetryAfterKey, absl::StrCat(absl::ToInt64Milliseconds(*wait)));
    }
    return {static_cast<grpc::StatusCode>(status.code()),
            std::string(status.message().substr(0, kLongestErrorMessage))};
  }

 protected:
  Context& context_;
};

class UnaryCall : public GrpcCall {
 public:
  UnaryCall(Context& context, const ByteBuffer& request, ByteBuffer& response)
      : GrpcCall(context), request_(&request), response_(response) {}

  bool Receive(std::string& message) override {
    if (request_ == nullptr) return false;
    message = ToString(*std::exchange(request_, nullptr));
    return true;
  }

  absl::Status Send(const std::string& head, const SharedBytes& owner,
                    std::string_view part) override {
    response_ = ToBuffer(head, owner, part);
    return absl::OkStatus();
  }

 private:
  const ByteBuffer* request_;
  ByteBuffer& response_;
};

class StreamingCall : public GrpcCall {
 public:
  StreamingCall(Context& context, Stream& stream, Watchdog& watchdog)
      : GrpcCall(context), stream_(stream), watchdog_(watchdog) {}

  bool Receive(std::string& message) override {
    ByteBuffer buffer;
    if (!watchdog_.Watch(context_, [&] { return stream_.Read(&buffer); })) return false;
    message = ToString(buffer);
    return true;
  }

  absl::Status Send(const std::string& head, const SharedBytes& owner,
                    std::string_view part) override {
    if (watchdog_.Watch(context_, [&] { return stream_.Write(ToBuffer(head, owner, part)); }))
      return absl::OkStatus();
    return absl::CancelledError("the client has gone, or is too slow");
  }

 private:
  Stream& stream_;
  Watchdog& watchdog_;
};

// What protoc's gRPC plugin would generate, on encoded messages.
class Service : public grpc::Service {
 public:
  void Add(const Method& method, const GrpcServer::Serve& serve, Watchdog& watchdog) {
    using grpc::internal::RpcMethod;
    const auto unary = [&](Service*, Context* context, const ByteBuffer* request,
                           ByteBuffer* response) {
      UnaryCall call(*context, *request, *response);
      return call.Finish(serve(method, call));
    };
    const auto streaming = [&](Service*, Context* context, Stream* stream) {
      StreamingCall call(*context, *stream, watchdog);
      return call.Finish(serve(method, call));
    };
    const char* path = PathOf(method).c_str();
    if (method.client_streaming() || method.server_streaming()) {
      AddMethod(new grpc::internal::RpcServiceMethod(
          path, RpcMethod::BIDI_STREAMING,
          new grpc::internal::BidiStreamingHandler<Service, ByteBuffer, ByteBuffer>(streaming,
                                                                                    this)));
    } else {
      AddMethod(new grpc::internal::RpcServiceMethod(
          path, RpcMethod::NORMAL_RPC,
          new grpc::internal::RpcMethodHandler<Service, ByteBuffer, ByteBuffer>(unary, this)));
    }
  }
};

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const RpcOptions& options) {
  if (options.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(options.client_authority.empty()
                                            ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                            : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = options.client_authority;
  tls.pem_key_cert_pairs = {{options.private_key, options.certificate}};
  return grpc::SslServerCredentials(tls);
}

class RunningServer : public GrpcServer {
 public:
  RunningServer(const RpcOptions& options, const Serve& serve)
      : options_(options),
        serve_([this, serve](const Method& method, Call& call) {
          phase_.wait(Phase::kStarting);
          return phase_ == Phase::kServing ? serve(method, call)
                                           : absl::UnavailableError("it is stopping");
        }),
        watchdog_(options.stall) {}

  ~RunningServer() override {
    Enter(Phase::kStopping);
    local_.reset();
    if (!server_) return;
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(absl::ToChronoTime(absl::Now() + options_.drain));
  }

  absl::Status Listen(const Address& address) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address.ToString(), CredentialsOf(options_), &port_);
    // Otherwise a second server on the port would silently take half of the calls.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               kShortestPingIntervalMs);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionMs);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kCallsPerConnection);
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kIdleThreads);
    for (const Method* method : AllMethods())
      services_[method->service()->name()].Add(*method, serve_, watchdog_);
    for (auto& [name, service] : services_) builder.RegisterService(&service);

    // gRPC logs a failure to listen as a page of nested errors.
    gpr_set_log_function([](gpr_log_func_args*) {});
    server_ = builder.BuildAndStart();
    gpr_set_log_function([](gpr_log_func_args* line) {
      Log("warning", "grpc", {{"error", line->message}});
    });
    if (server_) return ListenForOwnUser({address.host, port_});
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", address.ToString(),
        ": the port is in use or reserved, or the host is not this machine",
        options_.certificate.empty()
            ? ""
            : ", or the certificates and the key are not PEM files that belong together"));
  }

  int port() const override { return port_; }

 private:
  // Calls are served only while the local socket listens, so that the server's own user is not
  // taken for a stranger while it starts or stops.
  enum class Phase : uint8_t { kStarting, kServing, kStopping };

  void Enter(Phase phase) {
    phase_ = phase;
    phase_.notify_all();
  }

  absl::Status ListenForOwnUser(const Address& address) {
    if (!options_.RequiresCredentials() && !options_.insecure) {
      KILN_ASSIGN_OR_RETURN(std::vector<Socket> listeners, ListenLocally(address));
      local_.emplace(std::move(listeners), [this](Socket accepted) {
        grpc::AddInsecureChannelFromFd(server_.get(), accepted.Release());
      });
    }
    Enter(Phase::kServing);
    return absl::OkStatus();
  }

  const RpcOptions& options_;
  std::atomic<Phase> phase_ = Phase::kStarting;
  const Serve serve_;
  Watchdog watchdog_;
  std::map<std::string, Service> services_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
  std::optional<LocalListener> local_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Address& address,
                                                              const RpcOptions& options,
                                                              const Serve& serve) {
  auto server = std::make_unique<RunningServer>(options, serve);
  KILN_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace kiln
