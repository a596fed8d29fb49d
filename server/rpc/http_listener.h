#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/protocol/address.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

struct HttpRequest {
  std::string method, path, body;
  // Without the port, and an IPv6 address in brackets.
  std::string host;
  // Empty if there is no such header.
  std::function<std::string(const char* name)> header;
};

struct HttpResponse {
  // Gives the bytes from an offset: at most so many, and at least one. Unless it may wait, it gives
  // none of those that are not in memory.
  using Reader =
      std::function<absl::StatusOr<SharedBytes>(uint64_t offset, uint64_t most, bool may_wait)>;

  static HttpResponse Of(int status, const char* type, std::string body);

  int status = 0;
  std::vector<std::pair<std::string, std::string>> headers;
  // For a body that is not in memory. A failure cuts the connection.
  uint64_t size = 0;
  Reader read;
  // Without `read`. It goes out in one write with the headers.
  std::string body;
};

struct HttpListenerOptions {
  // The contents of PEM files, or empty for no TLS.
  std::string certificate, private_key;
  // How long a body that is read piece by piece may stand still.
  absl::Duration stall = absl::Seconds(10);
  int connections = 64;
  // Those that watch the connections.
  int threads = 1;
  // Asked before the handler, on one of those threads, so it must not wait for anything.
  std::function<std::optional<HttpResponse>(const HttpRequest&)> answer_at_once;
};

// HTTP/1.1 on one port. Destroying it closes all connections, and waits for their handlers. Only
// its source sees libmicrohttpd.
class HttpListener {
 public:
  // Each call has a thread to itself.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  static absl::StatusOr<std::unique_ptr<HttpListener>> Start(const Address& address,
                                                             HttpListenerOptions options,
                                                             Handler handler);
  virtual ~HttpListener() = default;

  // With the port that was taken.
  virtual Address address() const = 0;
  // Takes no more requests, and waits for those under way.
  virtual void Drain(absl::Time deadline) = 0;
};

}  // namespace kiln
