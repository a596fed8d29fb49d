#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/config.h"

namespace kiln {

// One replica. It serves until it is destroyed, which drains it.
class Server {
 public:
  // InvalidArgument is for a mistake in `config`.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerConfig& config);
  virtual ~Server() = default;

  // These have the ports that were taken. The last three are empty unless they were asked for.
  virtual std::string address() const = 0;
  virtual std::string metrics_address() const = 0;
  virtual std::string http_address() const = 0;
  virtual std::string dashboard_address() const = 0;
};

}  // namespace kiln
