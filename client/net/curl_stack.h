#pragma once

#include "absl/status/statusor.h"
#include "client/net/server_options.h"

namespace kiln {

// The system's libcurl. It is opened at run time, so that only those who use it need it.
absl::StatusOr<HttpStack> OpenCurlStack(const ServerOptions& server);

}  // namespace kiln
