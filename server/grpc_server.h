#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "plan_format/service/address.h"
#include "server/planner.h"
#include "server/store.h"

namespace kiln {

// The services of service.proto, with health and reflection.
class GrpcServer {
 public:
  // Port 0 takes any free one. `store` and `planner` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const Address& address, Store& store,
                                                           Planner& planner);
  // Takes no new calls, and gives those under way ten seconds.
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace kiln
