#include "client/cli/server_flags.h"

#include <cstdlib>

#include "plan_format/support/secret_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<ServerOptions> ServerFlags::Read() const {
  ServerOptions options = {.address = server, .tls = tls, .insecure = insecure};
  KILN_ASSIGN_OR_RETURN(options.authority, ReadPemFile(authority_file));
  KILN_ASSIGN_OR_RETURN(options.certificate, ReadPemFile(certificate_file));
  KILN_ASSIGN_OR_RETURN(options.private_key, ReadPemFile(key_file));
  const char* given = std::getenv("KILN_TOKEN");
  if (!token_file.empty()) {
    KILN_ASSIGN_OR_RETURN(options.token, ReadTokenFile(token_file));
  } else if (given != nullptr && *given != '\0') {
    KILN_ASSIGN_OR_RETURN(options.token, CleanToken(given));
  }
  return options;
}

}  // namespace kiln
