#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "plan_format/protocol/messages.h"

namespace kiln {

struct RpcOptions {
  // The contents of PEM files. Without a certificate nothing is encrypted.
  std::string certificate;
  std::string private_key;
  // Clients may show a certificate that this authority gave to "ROLE:NAME".
  std::string client_authority;
  std::string admin_token;
  // Allows a host other than loopback without TLS. Unless credentials are required, it also makes
  // every caller an admin.
  bool insecure = false;

  // Calls a second from one address. Unset: 1,000, and any number from loopback.
  std::optional<double> rate;
  uint64_t upload_bytes = kMaxFileBytes;
  int uploads = 4;
  int downloads = 2000;
  // For one piece of a stream.
  absl::Duration stall = absl::Minutes(1);
  // For calls to finish once the server stops.
  absl::Duration drain = absl::Seconds(25);
  // Otherwise only failures and admins' actions are logged.
  bool logs_every_call = false;

  // If not, the server's own user is an admin, or with `insecure` anyone.
  bool RequiresCredentials() const { return !admin_token.empty() || !client_authority.empty(); }
};

}  // namespace kiln
