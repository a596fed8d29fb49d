#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

// One call as encoded messages: the seam between gRPC or HTTP and the rest of the server.
class Call {
 public:
  virtual ~Call() = default;

  // Without the port, and an IPv6 address in brackets.
  virtual std::string host() const = 0;
  // Each is empty if the caller showed none. The certificate is PEM, and TLS has verified it.
  virtual std::string token() const = 0;
  virtual std::string certificate() const = 0;
  // Whether it came through the local socket, and so from a process of the server's own user.
  virtual bool is_own_user() const = 0;
  // If so, the caller is a device whatever its credentials are, since a cache may be listening.
  virtual bool is_device_only() const { return false; }

  // False after the last message, and if the caller has gone.
  virtual bool Receive(std::string& message) = 0;
  // One message: `head`, and then `part` of `owner`, which is not copied.
  virtual absl::Status Send(const std::string& head, const SharedBytes& owner = {},
                            std::string_view part = {}) = 0;
};

}  // namespace kiln
