#pragma once

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "plan_format/protocol/address.h"
#include "plan_format/protocol/methods.h"
#include "server/rpc/call.h"
#include "server/rpc/rpc_options.h"

namespace kiln {

// Kiln's methods, health checks and reflection on one port, and on its local socket if it admits
// its own user. Each call has a thread. Destroying it refuses new calls, gives the others
// RpcOptions::drain, and waits for their handlers.
class GrpcServer {
 public:
  using Serve = std::function<absl::Status(const Method&, Call&)>;

  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const Address& address,
                                                           const RpcOptions& options,
                                                           const Serve& serve);
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace kiln
