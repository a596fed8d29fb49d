#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/net/server_options.h"

namespace kiln {

// How `kiln` and `kiln-admin` are told to reach a server.
struct ServerFlags {
  // Reads the files, and KILN_TOKEN unless there is a token file.
  absl::StatusOr<ServerOptions> Read() const;

  std::string server;
  bool tls = false;
  bool insecure = false;
  std::string authority_file;
  std::string certificate_file;
  std::string key_file;
  std::string token_file;
};

}  // namespace kiln
