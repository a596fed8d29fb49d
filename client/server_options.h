#pragma once

#include <string>

#include "absl/time/time.h"

namespace kiln {

// How to reach a kiln-server. Proxies named by the environment are never used.
struct ServerOptions {
  // HOST:PORT. There is no default.
  std::string address;
  // A server that has not answered the connection by then counts as down.
  absl::Duration connect_timeout = absl::Seconds(2);
};

}  // namespace kiln
