#include "server/rpc/http_listener.h"

#include <microhttpd.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "server/support/log.h"

namespace kiln {
namespace {

// A body is held before its caller is known.
constexpr size_t kLongestBody = 256 << 10;
// Between requests, for which a connection keeps its thread.
constexpr unsigned kIdleSeconds = 10;
constexpr uint64_t kSendingBytes = 64 << 10;
// It must hold a request's headers and its answer's, and is cleared after every request.
constexpr intptr_t kConnectionBytes = 16 << 10;

std::string HostOf(MHD_Connection* connection) {
  const sockaddr* peer =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
  const bool is_ipv6 = peer->sa_family == AF_INET6;
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(peer, is_ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in), host.data(), host.size(),
              nullptr, 0, NI_NUMERICHOST);
  return is_ipv6 ? absl::StrCat("[", host.data(), "]") : host.data();
}

// A connection's context is its host, which is thus printed once for all its requests.
void KeepHost(void* /*self*/, MHD_Connection* connection, void** host,
              MHD_ConnectionNotificationCode code) {
  if (code == MHD_CONNECTION_NOTIFY_STARTED) {
    *host = new std::string(HostOf(connection));
  } else {
    delete static_cast<std::string*>(*host);
  }
}

const std::string& KeptHost(MHD_Connection* connection) {
  return *static_cast<const std::string*>(
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
}

// Null if there is no memory.
MHD_Response* StreamedResponse(const HttpResponse& answer) {
  auto* kept = new HttpResponse(answer);
  MHD_Response* response = MHD_create_response_from_callback(
      kept->size, std::clamp<uint64_t>(kept->size, 1, kSendingBytes),
      [](void* state, uint64_t offset, char* to, size_t room) -> ssize_t {
        const HttpResponse& sent = *static_cast<HttpResponse*>(state);
        const auto piece = sent.read(offset, std::min<uint64_t>(room, sent.size - offset));
        LogIfFailed("download", piece.status());
        if (!piece.ok() || piece->size() == 0) return MHD_CONTENT_READER_END_WITH_ERROR;
        return static_cast<ssize_t>(piece->view().copy(to, room));
      },
      kept, [](void* state) { delete static_cast<HttpResponse*>(state); });
  if (response == nullptr) delete kept;
  return response;
}

MHD_Result Respond(MHD_Connection* connection, HttpResponse answer) {
  MHD_Response* response = answer.read
                               ? StreamedResponse(answer)
                               : MHD_create_response_from_buffer(
                                     answer.body.size(), answer.body.data(), MHD_RESPMEM_MUST_COPY);
  if (response == nullptr) return MHD_NO;
  const absl::Cleanup destroyer = [response] { MHD_destroy_response(response); };
  for (const auto& [name, value] : answer.headers)
    MHD_add_response_header(response, name.c_str(), value.c_str());
  return MHD_queue_response(connection, answer.status, response);
}

class RunningListener final : public HttpListener {
 public:
  RunningListener(Address address, HttpListenerOptions options, Handler handler)
      : address_(std::move(address)), options_(std::move(options)), handler_(std::move(handler)) {}

  bool Listen() {
    const std::string host = absl::StrReplaceAll(address_.host, {{"[", ""}, {"]", ""}});
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), std::to_string(address_.port).c_str(), nullptr, &found) != 0)
      return false;
    const absl::Cleanup freeing = [found] { freeaddrinfo(found); };
    const bool has_tls = !options_.certificate.empty();
    std::vector<MHD_OptionItem> items = {{MHD_OPTION_SOCK_ADDR, 0, found->ai_addr},
                                         {MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds},
                                         {MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes},
                                         {MHD_OPTION_CONNECTION_LIMIT, options_.connections}};
    if (has_tls) {
      items.push_back({MHD_OPTION_HTTPS_MEM_CERT, 0, options_.certificate.data()});
      items.push_back({MHD_OPTION_HTTPS_MEM_KEY, 0, options_.private_key.data()});
      items.push_back({MHD_OPTION_HTTPS_PRIORITIES, 0, tls_versions_.data()});
    }
    items.push_back({MHD_OPTION_END});
    const MHD_RequestCompletedCallback forget = [](void* self, MHD_Connection* connection,
                                                   void** body, MHD_RequestTerminationCode) {
      if (*body == nullptr) return;
      delete static_cast<std::string*>(std::exchange(*body, nullptr));
      MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, kIdleSeconds);
      --static_cast<RunningListener*>(self)->under_way_;
    };
    daemon_.reset(
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                             (has_tls ? MHD_USE_TLS : MHD_NO_FLAG) |
                             (found->ai_family == AF_INET6 ? MHD_USE_DUAL_STACK : MHD_NO_FLAG),
                         0, nullptr, nullptr, &Answer, this, MHD_OPTION_NOTIFY_COMPLETED, forget,
                         this, MHD_OPTION_NOTIFY_CONNECTION, &KeepHost, this, MHD_OPTION_ARRAY,
                         items.data(), MHD_OPTION_END));
    return daemon_ != nullptr;
  }

  Address address() const override {
    return {address_.host, MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_BIND_PORT)->port};
  }

  void Drain(absl::Time deadline) override {
    is_draining_ = true;
    while (under_way_ > 0 && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(10));
  }

 private:
  // Called for the headers, for each piece of the body, and then once more.
  static MHD_Result Answer(void* self, MHD_Connection* connection, const char* path,
                           const char* method, const char* /*version*/, const char* piece,
                           size_t* size, void** state) {
    auto& listener = *static_cast<RunningListener*>(self);
    if (*state == nullptr) {
      if (listener.is_draining_) return MHD_NO;
      *state = new std::string;
      ++listener.under_way_;
      return MHD_YES;
    }
    std::string& body = *static_cast<std::string*>(*state);
    if (*size > 0) {
      body.append(piece, std::exchange(*size, 0));
      return body.size() <= kLongestBody ? MHD_YES : MHD_NO;
    }
    const auto header = [&](const char* name) {
      const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
      return std::string(absl::NullSafeStringView(value));
    };
    const HttpRequest request = {method, path, std::move(body), KeptHost(connection), header};
    const auto stall = static_cast<unsigned>(absl::ToInt64Seconds(listener.options_.stall));
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, std::max(stall, 1U));
    return Respond(connection, listener.handler_(request));
  }

  const Address address_;
  HttpListenerOptions options_;
  const Handler handler_;
  std::atomic<bool> is_draining_ = false;
  std::atomic<int> under_way_ = 0;
  std::string tls_versions_ = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2";
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_{nullptr, MHD_stop_daemon};
};

}  // namespace

HttpResponse HttpResponse::Of(int status, const char* type, std::string body) {
  return {.status = status,
          .headers = {{"Content-Type", type},
                      {"Cache-Control", "no-store"},
                      {"X-Content-Type-Options", "nosniff"}},
          .body = std::move(body)};
}

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Start(const Address& address,
                                                                  HttpListenerOptions options,
                                                                  Handler handler) {
  auto listener =
      std::make_unique<RunningListener>(address, std::move(options), std::move(handler));
  if (listener->Listen()) return listener;
  return absl::UnavailableError("cannot listen on " + address.ToString() + " for HTTP");
}

}  // namespace kiln
