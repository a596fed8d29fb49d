#include "server/rpc/metrics_server.h"

#include <microhttpd.h>
#include <netdb.h>

#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"

namespace kiln {
namespace {

constexpr unsigned kIdleSeconds = 10;

MHD_Result Reply(MHD_Connection* connection, unsigned status, std::string text) {
  MHD_Response* response =
      MHD_create_response_from_buffer(text.size(), text.data(), MHD_RESPMEM_MUST_COPY);
  const absl::Cleanup destroyer = [response] { MHD_destroy_response(response); };
  MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4");
  return MHD_queue_response(connection, status, response);
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(const Address& address,
                                                                    Metrics& metrics) {
  const MHD_AccessHandlerCallback answer = [](void* self, MHD_Connection* connection,
                                              const char* url, const char*, const char*,
                                              const char*, size_t*, void**) {
    auto& server = *static_cast<MetricsServer*>(self);
    const std::string_view path = url;
    if (path == "/metrics") return Reply(connection, MHD_HTTP_OK, server.metrics_.Render());
    if (path != "/healthz") return Reply(connection, MHD_HTTP_NOT_FOUND, "/metrics or /healthz\n");
    return server.is_draining_ ? Reply(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "draining\n")
                               : Reply(connection, MHD_HTTP_OK, "serving\n");
  };
  std::unique_ptr<MetricsServer> server(new MetricsServer(metrics));
  const std::string host = absl::StrReplaceAll(address.host, {{"[", ""}, {"]", ""}});
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), nullptr, &found) == 0) {
    server->daemon_ = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | (found->ai_family == AF_INET6 ? MHD_USE_IPv6 : MHD_NO_FLAG),
        0, nullptr, nullptr, answer, server.get(), MHD_OPTION_SOCK_ADDR, found->ai_addr,
        MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_END);
    freeaddrinfo(found);
  }
  if (server->daemon_ != nullptr) return server;
  return absl::UnavailableError("cannot listen on " + address.ToString() + " for metrics");
}

MetricsServer::~MetricsServer() {
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

int MetricsServer::port() const {
  return MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_BIND_PORT)->port;
}

}  // namespace kiln
