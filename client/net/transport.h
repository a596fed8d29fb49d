#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/net/call_options.h"
#include "client/net/server_options.h"
#include "plan_format/protocol/methods.h"

namespace kiln {

// Calls as encoded messages: the seam between gRPC and the rest of the client. A replica that is
// down or slow to answer does not keep it from the next. Thread-safe.
class Transport {
 public:
  struct Messages {
    size_t count = 1;
    absl::FunctionRef<std::string(size_t index)> make;
    absl::FunctionRef<absl::Status(const std::string&)> receive;
  };

  // Nothing connects until the first call.
  static absl::StatusOr<std::unique_ptr<Transport>> Open(const ServerOptions& server);
  virtual ~Transport() = default;

  // A call that is lost before anything arrives is made again, unless it is an admin's action, and
  // an overloaded server is given the time that it asks for. Unavailable names the server.
  virtual absl::Status Invoke(const Method& method, const Messages& messages,
                              const CallOptions& call) = 0;
};

}  // namespace kiln
