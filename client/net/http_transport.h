#pragma once

#include <memory>

#include "client/net/server_options.h"
#include "client/net/transport.h"

namespace kiln {

// For a server that is given as a URL. Nothing connects until the first call.
absl::StatusOr<std::unique_ptr<Transport>> OpenHttpTransport(ServerOptions server);

}  // namespace kiln
