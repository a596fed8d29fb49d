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
  // Gives the bytes from an offset: at least one, and at most so many.
  using Reader = std::function<absl::StatusOr<SharedBytes>(uint64_t offset, uint64_t most)>;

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
  // How long an answer may stand still.
  absl::Duration stall = absl::Seconds(10);
  int connections = 64;
};

// HTTP/1.1 on one port, with a thread for each connection. Destroying it closes them all, and waits
// for their handlers. Only its source sees libmicrohttpd.
class HttpListener {
 public:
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
